"""A text without all that the classifier ignores, and the way back to what was written."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from clozeguard.lazy import lazy
from clozeguard.text.changes import differences, with_replacements
from clozeguard.text.unicode import in_case_of
from clozeguard.text.words import spans_in

Normalise = Callable[[str], str]
"""For one character: itself, another, or nothing."""

# x stays, - is dropped, and _ is a blank that is dropped, which joins what is on either side.
_MARKED_WORD = re.compile(r"(?<![-x])-*+x(?:[-_]*+x)*+-*")


@dataclass(frozen=True)
class Tidied:
    written: str
    characters: list[str]
    """What each written one becomes."""
    keeps_spacing: bool = False

    @classmethod
    def of(
        cls, written: str, normalise: Normalise, kept: re.Pattern[str] | None = None
    ) -> "Tidied":
        """What `kept` matches stays as it is."""
        characters = list(map(normalise, written))
        for match in kept.finditer(written) if kept else ():
            characters[match.start() : match.end()] = match[0]
        return cls(written, characters)

    @lazy
    def text(self) -> str:
        joined = "".join(self.characters)
        return joined if self.keeps_spacing else " ".join(joined.split())

    def span_of(self, start: int) -> tuple[int, int]:
        """Where the word was written that starts here in `text`."""
        return self._spans[start]

    def as_written(self, changed: str) -> str:
        """A variant of `text`, with every word that it kept as that was written."""
        spans, old, new = list(self._spans.values()), self.text.split(), changed.split()
        changes = []
        for was, now in differences(old, new):
            words, after = " ".join(new[now]), spans[was.start - 1][1] if was.start else 0
            if not old[was]:
                changes.append((after, after, f" {words}" if was.start else f"{words} "))
                continue
            start, end = spans[was.start][0], spans[was.stop - 1][1]
            cased = in_case_of(self.written[start:end], words)
            changes.append((start if words else after, end, cased))
        whole = with_replacements(self.written, changes)
        return whole if len(new) >= len(old) else whole.strip()

    @lazy
    def _spans(self) -> dict[int, tuple[int, int]]:
        starts = (start for start, _ in spans_in(self.text))
        return dict(zip(starts, self._written_words(), strict=True))

    def _written_words(self) -> Iterator[tuple[int, int]]:
        marks = "".join(
            " " if own.isspace() else "x" if own else "_" if char.isspace() else "-"
            for char, own in zip(self.written, self.characters, strict=True)
        )
        return (word.span() for word in _MARKED_WORD.finditer(marks))
