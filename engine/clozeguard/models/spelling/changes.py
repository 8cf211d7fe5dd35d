"""The words in which two versions of a text differ, and a form to compare words by."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import starmap, takewhile
from os.path import commonprefix

import regex
from rapidfuzz.distance import Indel

from clozeguard.fingerprints import letters_of
from clozeguard.models.spelling.alphabet import unaccented
from clozeguard.models.spelling.surface import as_shown

_LONGEST_KEY, _MOST_WORDS_MEANT = 100, 4
# Shares: of a text's words that a rewriting keeps, and of a word's letters that a respelling does.
_LEAST_KEPT, _ALIKE = 1 / 3, 0.6
# Not the signs that stand for letters.
_LEADING = regex.compile(r"[\p{P}--[@*!]]*", regex.V1)
_TRAILING = regex.compile(r"(?r)[\p{P}--[@*]]*", regex.V1)


def changed_words(before: str, after: str) -> Iterator[tuple[str, str]]:
    """Each stretch of `before` with what `after` has there, less any punctuation that both have."""
    old, new = before.split(), after.split()
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if tag in ("replace", "insert"):
            one, other = old[start:end], new[new_start:new_end]
            pairs = zip(one, other, strict=True) if len(one) == len(other) else None
            yield from starmap(_bare, pairs or [(" ".join(one), " ".join(other))])


@lru_cache(maxsize=8192)
def word_key(written: str) -> str:
    """Without case, accents, styles, or the punctuation round it."""
    plain = (
        written.lower() if written.isalnum() and written.isascii() else as_shown(written).lower()
    )
    return without_punctuation(plain if plain.isascii() else unaccented(plain)) or plain


def span_within_punctuation(text: str, start: int, end: int) -> tuple[int, int]:
    first = _LEADING.match(text, start, end).end()
    return first, _TRAILING.match(text, first, end).start()


def without_punctuation(word: str) -> str:
    """Of that round it."""
    return word[slice(*span_within_punctuation(word, 0, len(word)))]


def word_keys(written: str) -> list[str]:
    return [word_key(word[:_LONGEST_KEY]) for word in written.split()]


def phrase_key(written: str) -> str:
    return " ".join(word_keys(written))


def rewritten_words(text: str, meant: str) -> list[tuple[str, str]]:
    """The words that `meant` spells otherwise. None if it is a remark, and not the text again."""
    changes = [
        (written, own)
        for written, own in changed_words(text, meant)
        if written and phrase_key(written) != own.lower()
    ]
    words, unlike = text.split(), [old for old, new in changes if not _looks_like(old, new)]
    kept = set(word_keys(text)).intersection(word_keys(meant))
    is_the_text = not words[1:] or not unlike or _LEAST_KEPT * len(words) <= len(kept)
    return [
        (old, new)
        for old, new in changes
        if is_the_text
        and (old not in unlike or max(len(old.split()), len(new.split())) <= _MOST_WORDS_MEANT)
    ]


def _looks_like(written: str, meant: str) -> bool:
    return Indel.normalized_similarity(letters_of(written), letters_of(meant)) >= _ALIKE


def _bare(one: str, other: str) -> tuple[str, str]:
    def shared(*words: str) -> int:
        return len(list(takewhile(lambda char: not char.isalnum(), commonprefix(words))))  # noqa: RUF071

    start = shared(one, other)
    end = shared(one[start:][::-1], other[start:][::-1])
    return one[start : len(one) - end], other[start : len(other) - end]
