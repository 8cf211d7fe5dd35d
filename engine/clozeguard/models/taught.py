"""Finds in a text the words that moderators have taught."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

from clozeguard.bundle.feedback import Lesson
from clozeguard.models.spelling.changes import word_key

_RUN = regex.compile(r"\S+")
_CORE = regex.compile(r"[\p{P}--[@*!]]*+(.*?)[\p{P}--[@*]]*$", regex.V1)


class Match(NamedTuple):
    start: int
    end: int
    key: str
    neighbours: frozenset[str]


class Taught:
    def __init__(self, lessons: Iterable[Lesson] = ()) -> None:
        """Of two lessons about the same word, the later one stands."""
        self.harmless: set[str] = set()
        self.meanings: dict[str, str | None] = {}
        """None for a word that is banned."""
        self.contexts: dict[str, set[str]] = {}
        for lesson in lessons:
            meanings = {**lesson.readings, **dict.fromkeys(lesson.banned)}
            self.harmless = self.harmless.difference(meanings).union(lesson.harmless)
            kept = {key: own for key, own in self.meanings.items() if key not in lesson.harmless}
            self.meanings = kept | meanings
            for key, neighbours in lesson.contexts.items():
                self.contexts.setdefault(key, set()).update(neighbours)
        self._lengths = sorted({key.count(" ") + 1 for key in self.meanings}, reverse=True)

    def excuses(self, written: str) -> bool:
        return bool(self.harmless) and phrase_key(written) in self.harmless

    def matches(self, text: str) -> Iterator[Match]:
        """In order, and the longest where some overlap."""
        runs = list(_RUN.finditer(text)) if self.meanings else []
        keys, at = [word_key(run[0][:100]) for run in runs], 0
        while at < len(runs):
            fitting = (size for size in self._lengths if at + size <= len(keys))
            size = next((n for n in fitting if " ".join(keys[at : at + n]) in self.meanings), 0)
            if size:
                start, end = runs[at].start(), runs[at + size - 1].end()
                core = _CORE.match(text, start, end)
                neighbours = frozenset(keys[max(at - 1, 0) : at] + keys[at + size : at + size + 1])
                start, end = core.span(1) if core and core[1] else (start, end)
                yield Match(start, end, " ".join(keys[at : at + size]), neighbours)
            at += size or 1


def phrase_key(written: str) -> str:
    return " ".join(word_key(word[:100]) for word in written.split())
