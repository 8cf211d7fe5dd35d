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

_Wanted = tuple[str, bool]

_MOST_ON_DEMAND = 8


def installed_vocabularies(languages: Sequence[str]) -> Vocabularies:
    return together(list(map(_installed, languages)), OwnWords())


def with_language(
    vocabularies: Vocabularies, language: str, deadline: Deadline, is_brief: bool = False
) -> Vocabularies:
    """One more, from the installed lists. A brief one takes a fifth of the time and memory."""
    return vocabularies | {
        language: _ON_DEMAND.get((language, is_brief), deadline).beside(*vocabularies.values())
    }


class _OnDemand:
    """The languages that texts have lately needed. Each takes a second and tens of MB to build."""

    def __init__(self) -> None:
        self.after_fork()
        self._built: OrderedDict[_Wanted, Vocabulary] = OrderedDict()
        notice_forks(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._building: tuple[_Wanted, Future[Vocabulary]] | None = None

    def get(self, wanted: _Wanted, deadline: Deadline) -> Vocabulary:
        """One is built at a time, on a thread that goes on when a text's deadline passes."""
        while True:
            with self._lock:
                if self._building and self._building[1].done():
                    (name, done), self._building = self._building, None
                    self._built[name] = done.result()
                    if len(self._built) > _MOST_ON_DEMAND:
                        self._built.popitem(last=False)
                if wanted in self._built:
                    self._built.move_to_end(wanted)
                    return self._built[wanted]
                _, building = self._building = self._building or (wanted, _build(*wanted))
            wait([building], deadline.seconds_left())
            deadline.check()


def _build(language: str, is_brief: bool) -> Future[Vocabulary]:
    builder = ThreadPoolExecutor(1, "clozeguard-words")
    building = builder.submit(lambda: Vocabulary(installed_words(language, is_brief), language))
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
