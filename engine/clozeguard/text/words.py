"""Splits a text into words, once. All that reads a text reads this table."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from clozeguard.lazy import lazy
from clozeguard.text.kinds import is_link
from clozeguard.text.unicode import as_shown, unaccented, within_punctuation

MOST_CHARACTERS = 10_000
"""Of a text that the guard reads."""
LONGEST_REMEMBERED, MOST_REMEMBERED = 32, 16_384
"""The same words come in text after text, so the work on each is kept."""

_RUN = re.compile(r"\S+")
_SENTENCE_GAP = regex.compile(r"(?<=\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"']?)[\s\x1c-\x1f]+")
_LONGEST_KEY = 100
# Letters and digits, with any signs among them that may be letters.
_PART = regex.compile(r"[@$]?[\p{Alphabetic}\d](?:[@$*!]*+[\p{Alphabetic}\d]|[\p{M}\p{Cf}])*+\$*")
# Links, mentions, tags and lone letters say nothing of the language round them.
_CLUE = regex.compile(
    r"(?:https?://|www\.|[@#&])\S+(*SKIP)(*FAIL)"
    r"|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,2}"
    r"|(?<![\w*$])[[\p{L}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]{2,}+(?![\d*$@])",
    regex.V1,
)
# A whole word with a sign or two inside it, each in place of a letter.
# After four letters or more, an exclamation mark ends a sentence.
_IN_LEET = regex.compile(r"\W*+((?=\S{5})(?!\p{L}{4,}!)\p{L}++(?:[013457@$*!]\p{L}++){1,2})\W*")


class Word(NamedTuple):
    """A run of non-whitespace, as it is in any language. A `Token` is how one language reads it."""

    written: str
    key: str
    """Without case, accents, styles, or the punctuation round it. Words are compared by this."""
    clues: Sequence[str]
    """Its plain runs of letters, which tell the language."""
    in_leet: str
    """Its letters and signs, if it has signs for a letter or two."""

    @property
    def parts(self) -> list[tuple[int, int]]:
        """Where each word lies that markup, punctuation or an emoji is stuck to."""
        return [] if is_link(self.key) else [each.span() for each in _PART.finditer(self.written)]


class Words:
    def __init__(self, text: str) -> None:
        self.text = text
        self.rows = list(map(word_of, text.split()))

    @lazy
    def spans(self) -> list[tuple[int, int]]:
        return list(spans_in(self.text))


def spans_in(text: str) -> Iterator[tuple[int, int]]:
    return map(re.Match.span, _RUN.finditer(text))


def sentence_spans(text: str) -> list[tuple[int, int]]:
    edges = [0, *(edge for gap in _SENTENCE_GAP.finditer(text) for edge in gap.span()), len(text)]
    return [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]


def word_of(written: str) -> Word:
    return _remembered(written) if len(written) <= LONGEST_REMEMBERED else _word(written)


def keys_of(phrase: str) -> list[str]:
    return [word.key for word in Words(phrase).rows]


def phrase_key(phrase: str) -> str:
    return " ".join(keys_of(phrase))


def without_edges(phrase: str) -> str:
    """From its first part to its last, with no markup, punctuation or emoji round them."""
    parts = [each.span() for each in _PART.finditer(phrase)]
    return phrase[parts[0][0] : parts[-1][1]] if parts else phrase


def _word(written: str) -> Word:
    if written.isascii() and written.isalpha():
        lower = written.lower()
        return Word(written, lower[:_LONGEST_KEY], (lower,) if lower[1:] else (), "")
    shown = as_shown(written).lower()
    plain = shown if len(written) <= _LONGEST_KEY else as_shown(written[:_LONGEST_KEY]).lower()
    plain = plain if plain.isascii() else unaccented(plain)
    in_leet = _IN_LEET.fullmatch(written.lower())
    key = plain[within_punctuation(plain)] or plain
    return Word(written, key, _CLUE.findall(shown), in_leet[1] if in_leet else "")


_remembered = lru_cache(MOST_REMEMBERED)(_word)
