"""The vocabulary of each language that a guard reads."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache

from clozeguard.deadline import Deadline
from clozeguard.forks import notice_forks
from clozeguard.text.vocabulary import OwnWords, Vocabulary
from clozeguard.text.word_lists import installed_words

Vocabularies = dict[str, Vocabulary]
"""By language."""

_MOST_ON_DEMAND = 8


def installed_vocabularies(languages: Sequence[str]) -> Vocabularies:
    return together(list(map(_installed, languages)), OwnWords())


def with_language(vocabularies: Vocabularies, language: str, deadline: Deadline) -> Vocabularies:
    """One more, from the installed lists."""
    return vocabularies | {
        language: _ON_DEMAND.get(language, deadline).beside(*vocabularies.values())
    }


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


def together(plain: Sequence[Vocabulary], own: OwnWords) -> Vocabularies:
    return {
        one.language: one.with_own(own, [other for other in plain if other is not one])
        for one in plain
    }


@cache
def _installed(language: str) -> Vocabulary:
    return Vocabulary(installed_words(language), language)
