"""The word lists that a bundle holds."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from clozeguard.bundle.manifest import EXPORT_AGAIN, LEXICON, MANIFEST, Bundle
from clozeguard.bundle.migrate import words_of_lexicon
from clozeguard.bundle.storage import file_digest, read_record, write_record
from clozeguard.errors import BundleError
from clozeguard.text.vocabularies import Vocabularies, together
from clozeguard.text.vocabulary import OwnWords, Vocabulary
from clozeguard.text.word_lists import (
    ENGLISH,
    FORMAT_VERSION,
    WORD_LIST,
    Bands,
    LanguageList,
    WordList,
    language_list,
)

# Bundles with the same list share one, since it takes up to a second to build.
_BUILT: dict[str, Vocabulary] = {}


def vocabularies_of(
    bundle: Bundle, languages: Sequence[str], own: OwnWords | None = None
) -> Vocabularies:
    return together([_bundled(bundle, each) for each in languages], own or OwnWords())


def _bundled(bundle: Bundle, language: str) -> Vocabulary:
    manifest = bundle.manifest
    key = manifest.resources.get(list_name(language)) or language + manifest.files[LEXICON]
    if key not in _BUILT:
        _BUILT[key] = Vocabulary(bundled_words(bundle, language), language)
    return _BUILT[key]


def bundled_words(bundle: Bundle, language: str) -> Bands:
    path = bundle.folder / list_name(language)
    if path.name in bundle.manifest.resources:
        if language == ENGLISH:
            return read_record(path, WordList, FORMAT_VERSION, EXPORT_AGAIN).english
        return read_record(path, LanguageList, FORMAT_VERSION, EXPORT_AGAIN).words
    if language != ENGLISH:
        raise BundleError(
            f"{bundle.folder} has no word list for {language!r}. "
            f"Run 'clozeguard calibrate --language {language}' on it."
        )
    return words_of_lexicon(bundle)


def with_word_lists(bundle: Bundle, languages: Iterable[str]) -> Bundle:
    """Store those that it lacks, so that it loads with no extra."""
    resources = dict(bundle.manifest.resources)
    for language in languages:
        if language != ENGLISH and (name := list_name(language)) not in resources:
            write_record(bundle.folder / name, language_list(language))
            resources[name] = file_digest(bundle.folder / name)
    if resources == bundle.manifest.resources:
        return bundle
    write_record(
        bundle.folder / MANIFEST, manifest := replace(bundle.manifest, resources=resources)
    )
    return Bundle(bundle.folder, manifest, bundle.function)


def list_name(language: str) -> str:
    return WORD_LIST if language == ENGLISH else f"words.{language}.json"
