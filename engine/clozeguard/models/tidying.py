"""A text without all that the classifier ignores, and the way back to what was written."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

Normalise = Callable[[str], str]
"""For one character: itself, another, or nothing."""

# It has an i with a dot and one without, and each keeps that as a capital.
_TURKISH = "tr"
_WORD = re.compile(r"\S+")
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

    @cached_property
    def text(self) -> str:
        joined = "".join(self.characters)
        return joined if self.keeps_spacing else " ".join(joined.split())

    def span_of(self, start: int) -> tuple[int, int]:
        """Where the word was written that starts here in `text`."""
        return self._spans[start]

    def as_written(self, changed: str) -> str:
        """A variant of `text`, with every word that it kept as that was written."""
        spans, old, new = list(self._spans.values()), self.text.split(), changed.split()
        pieces, copied = [], 0
        for tag, first, last, start, end in SequenceMatcher(None, old, new, False).get_opcodes():
            if tag == "insert":
                pieces.append(
                    f" {' '.join(new[start:end])} " if not first else f" {' '.join(new[start:end])}"
                )
                continue
            left, right = spans[first][0], spans[last - 1][1]
            if tag == "equal":
                pieces.append(self.written[copied:right])
            elif tag == "replace":
                words = in_case_of(self.written[left:right], " ".join(new[start:end]))
                pieces.append(self.written[copied:left] + words)
            copied = right
        whole = "".join(pieces) + self.written[copied:]
        return whole if len(new) >= len(old) else whole.strip()

    @cached_property
    def _spans(self) -> dict[int, tuple[int, int]]:
        starts = (word.start() for word in _WORD.finditer(self.text))
        return dict(zip(starts, self._written_words(), strict=True))

    def _written_words(self) -> Iterator[tuple[int, int]]:
        marks = "".join(
            " " if own.isspace() else "x" if own else "_" if char.isspace() else "-"
            for char, own in zip(self.written, self.characters, strict=True)
        )
        return (word.span() for word in _MARKED_WORD.finditer(marks))


def in_case_of(model: str, words: str, language: str | None = None) -> str:
    letters = "".join(filter(str.isalpha, model))
    capitals = words.replace("i", "\u0130") if language == _TURKISH else words
    if len(letters) > 1 and letters.isupper():
        return capitals.upper()
    return capitals[:1].upper() + words[1:] if model[:1].isupper() else words


def in_lower_case(text: str, language: str) -> str:
    """With as many characters as it had."""
    text = text.replace("I", "\u0131") if language == _TURKISH else text
    return text.lower() if text.isascii() else "".join(char.lower()[0] for char in text)
