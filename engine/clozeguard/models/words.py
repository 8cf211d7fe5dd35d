"""Words, as spans of the original string."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import starmap
from typing import NamedTuple

from clozeguard.detection import Reason
from clozeguard.text.unicode import SURROGATE, is_blank
from clozeguard.text.words import spans_in

MAX_CHARACTERS = 100_000


class Span(NamedTuple):
    start: int
    end: int
    tokens: slice = slice(0)
    """Where the word lies among the classifier's tokens, if those are known."""


def reason_to_refuse(text: object) -> Reason | None:
    """Why a text must not reach a tokenizer, if there is a reason."""
    if isinstance(text, tuple | list) and len(text) == 2:
        return Reason.SENTENCE_PAIR
    if not isinstance(text, str):
        return Reason.INVALID_TEXT
    if len(text) > MAX_CHARACTERS:
        return Reason.TOO_LONG
    if SURROGATE.search(text):
        return Reason.INVALID_TEXT
    return Reason.EMPTY if is_blank(text) else None


def words_in(text: str) -> list[Span]:
    return list(starmap(Span, spans_in(text)))


def words_read(text: str, token_spans: Sequence[tuple[int, int]]) -> list[Span]:
    """The runs of non-whitespace that have at least one token."""
    # Tokens that the tokenizer adds, such as [CLS], have empty spans.
    positions = [position for position, (start, end) in enumerate(token_spans) if end > start]
    starts = [token_spans[position][0] for position in positions]
    ends = [token_spans[position][1] for position in positions]
    words = []
    for start, end in spans_in(text):
        if not ends or start >= ends[-1]:
            break
        first, stop = bisect_right(ends, start), bisect_left(starts, end)
        if first < stop:
            words.append(Span(start, end, slice(positions[first], positions[stop - 1] + 1)))
    return words


def window(before: list[int], after: list[int], room: int) -> tuple[list[int], list[int]]:
    """The tokens nearest a mask that fit in `room`. A short side leaves more for the other."""
    kept_before = min(len(before), max(room // 2, room - len(after)))
    return before[len(before) - kept_before :], after[: room - kept_before]
