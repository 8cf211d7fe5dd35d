"""The words in which two versions of a text differ, and a form to compare words by."""

from difflib import SequenceMatcher
from functools import lru_cache
from itertools import takewhile
from os.path import commonprefix

import regex

from clozeguard.models.spelling.alphabet import unaccented
from clozeguard.models.spelling.surface import as_shown

# Not the signs that stand for letters.
_EDGES = regex.compile(r"^[\p{P}--[@*!]]+|[\p{P}--[@*]]+$", regex.V1)


def changed_words(before: str, after: str) -> list[tuple[str, str]]:
    """Each stretch of `before` with what `after` has there, less any punctuation that both have."""
    old, new, changes = before.split(), after.split(), list[tuple[str, str]]()
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if tag in ("replace", "insert"):
            one, other = old[start:end], new[new_start:new_end]
            pairs = zip(one, other, strict=True) if len(one) == len(other) else None
            changes += (_bare(*pair) for pair in pairs or [(" ".join(one), " ".join(other))])
    return changes


@lru_cache(maxsize=8192)
def word_key(written: str) -> str:
    """Without case, accents, styles, or the punctuation round it."""
    plain = (
        written.lower() if written.isalnum() and written.isascii() else as_shown(written).lower()
    )
    return str(_EDGES.sub("", plain if plain.isascii() else unaccented(plain)) or plain)


def _bare(one: str, other: str) -> tuple[str, str]:
    def shared(*words: str) -> int:
        return len(list(takewhile(lambda char: not char.isalnum(), commonprefix(words))))  # noqa: RUF071

    start = shared(one, other)
    end = shared(one[start:][::-1], other[start:][::-1])
    return one[start : len(one) - end], other[start : len(other) - end]
