"""The vocabulary of each language that a guard reads."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache

from clozeguard.bundle import LEXICON, Bundle, OwnWords
from clozeguard.bundle.word_list import bundled_words, installed_words, list_name
from clozeguard.deadline import Deadline
from clozeguard.forks import notice_forks
from clozeguard.models.spelling.vocabulary import Vocabulary

Vocabularies = dict[str, Vocabulary]
"""By language."""

# Bundles with the same list share one, since it takes up to a second to build.
_BUILT: dict[str, Vocabulary] = {}
_MOST_ON_DEMAND = 8


def vocabularies_of(
    bundle: Bundle, languages: Sequence[str], own: OwnWords | None = None
) -> Vocabularies:
    return _together([_bundled(bundle, each) for each in languages], own or OwnWords())


def installed_vocabularies(languages: Sequence[str]) -> Vocabularies:
    return _together(list(map(_installed, languages)), OwnWords())


def with_language(vocabularies: Vocabularies, language: str, deadline: Deadline) -> Vocabularies:
    """One more, from the installed lists. It leaves the deployer's own words alone too."""
    own = list(vocabularies.values())
    added = _ON_DEMAND.get(language, deadline).with_own(OwnWords(), own)
    added.listed = own[0].listed
    return vocabularies | {language: added}


class _OnDemand:
    """The languages that texts have lately needed. Each takes a second and tens of MB to build."""

    def __init__(self) -> None:
        self.after_fork()
        self._built: OrderedDict[str, Vocabulary] = OrderedDict()
        notice_forks(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._building: tuple[str, Future[Vocabulary]] | None = None

    def get(self, language: str, deadline: Deadline) -> Vocabulary:
        """One is built at a time, on a thread that goes on when a text's deadline passes."""
        while True:
            with self._lock:
                if self._building and self._building[1].done():
                    (name, done), self._building = self._building, None
                    self._built[name] = done.result()
                    if len(self._built) > _MOST_ON_DEMAND:
                        self._built.popitem(last=False)
                if language in self._built:
                    self._built.move_to_end(language)
                    return self._built[language]
                _, building = self._building = self._building or (language, _build(language))
            wait([building], deadline.seconds_left())
            deadline.check()


def _build(language: str) -> Future[Vocabulary]:
    builder = ThreadPoolExecutor(1, "clozeguard-words")
    building = builder.submit(lambda: Vocabulary(installed_words(language), language))
    builder.shutdown(wait=False)
    return building


_ON_DEMAND = _OnDemand()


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
