"""The words in which two versions of a text differ."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import starmap, takewhile
from os.path import commonprefix

from rapidfuzz.distance import Indel

from clozeguard.text.unicode import letters_of
from clozeguard.text.words import keys_of, phrase_key

_MOST_WORDS_MEANT = 4
# Shares: of a text's words that a rewriting keeps, and of a word's letters that a respelling does.
_LEAST_KEPT, _ALIKE = 1 / 3, 0.6


def differences(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[slice, slice]]:
    """Each stretch of `old` that is not kept, with what `new` has there. One may be empty."""
    start = new_start = 0
    for end, new_end, size in Indel.opcodes(old, new).as_matching_blocks():
        if (start, new_start) != (end, new_end):
            yield slice(start, end), slice(new_start, new_end)
        start, new_start = end + size, new_end + size


def with_replacements(text: str, changes: Iterable[tuple[int, int, str]]) -> str:
    """Each has its start, its end and what goes there. They are in order."""
    pieces, copied = [], 0
    for start, end, words in changes:
        pieces += [text[copied:start], words]
        copied = end
    return "".join(pieces) + text[copied:]


def changed_words(before: str, after: str) -> Iterator[tuple[str, str]]:
    """Each stretch of `before` with what `after` has there, less any punctuation that both have."""
    old, new = before.split(), after.split()
    for was, now in differences(old, new):
        if other := new[now]:
            one = old[was]
            pairs = zip(one, other, strict=True) if len(one) == len(other) else None
            yield from starmap(_bare, pairs or [(" ".join(one), " ".join(other))])


def rewritten_words(text: str, meant: str) -> list[tuple[str, str]]:
    """The words that `meant` spells otherwise. None if it is a remark, and not the text again."""
    changes = [
        (written, own)
        for written, own in changed_words(text, meant)
        if written and phrase_key(written) != own.lower()
    ]
    words, unlike = text.split(), [old for old, new in changes if not _looks_like(old, new)]
    kept = set(keys_of(text)).intersection(keys_of(meant))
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
    written, meant = one[start : len(one) - end], other[start : len(other) - end]
    # An emoji that was parted from its word is what hid that.
    return (written, meant) if meant == meant.strip() else (one.rstrip(".,?"), meant.strip())
