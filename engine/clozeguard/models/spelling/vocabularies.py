"""The vocabulary of each language that a guard reads."""

from collections.abc import Sequence
from functools import cache

from clozeguard.bundle import LEXICON, Bundle, OwnWords
from clozeguard.bundle.word_list import bundled_words, installed_words, list_name
from clozeguard.models.spelling.vocabulary import Vocabulary

Vocabularies = dict[str, Vocabulary]
"""By language."""

# Bundles with the same list share one, since it takes up to a second to build.
_BUILT: dict[str, Vocabulary] = {}


def vocabularies_of(
    bundle: Bundle, languages: Sequence[str], own: OwnWords | None = None
) -> Vocabularies:
    return _together([_bundled(bundle, each) for each in languages], own or OwnWords())


def installed_vocabularies(languages: Sequence[str]) -> Vocabularies:
    return _together(list(map(_installed, languages)), OwnWords())


def _together(plain: Sequence[Vocabulary], own: OwnWords) -> Vocabularies:
    return {
        one.language: one.with_own(own, [other for other in plain if other is not one])
        for one in plain
    }


def _bundled(bundle: Bundle, language: str) -> Vocabulary:
    manifest = bundle.manifest
    key = manifest.resources.get(list_name(language)) or language + manifest.files[LEXICON]
    if key not in _BUILT:
        _BUILT[key] = Vocabulary(bundled_words(bundle, language), language)
    return _BUILT[key]


@cache
def _installed(language: str) -> Vocabulary:
    return Vocabulary(installed_words(language), language)
