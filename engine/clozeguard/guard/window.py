"""Where a classifier stops reading. A function does not say, so that is found by asking."""

from collections.abc import Iterator
from functools import partial
from itertools import compress, takewhile

import numpy as np
import regex

from clozeguard.guard.asks import Work
from clozeguard.guard.case import Case
from clozeguard.models import Logits

SMALLEST_WINDOW = 64
"""In pieces, which are about the size of tokens."""

_PIECE = regex.compile(r"\p{L}{1,4}|\d{1,2}|\S")
_END_PIECES, _RUN, _STRIDE, _CUTS = 12, 48, 32, 16
# In logits.
_SAME, _OTHER = 1e-4, 0.1


def may_be_cut(case: Case, text: str) -> bool:
    is_long = case.classifier.is_opaque and len(text) > SMALLEST_WINDOW
    return is_long and len(_PIECE.findall(text, endpos=10_000)) > SMALLEST_WINDOW


def notice_cut(case: Case) -> Work[None]:
    """It is cut if an end changes nothing where it is, and the same words elsewhere do.

    A bag of words may ignore an end too, but never cares about the order.
    """
    if not may_be_cut(case, text := case.encoded.text):
        return
    starts = [piece.start() for piece in case.deadline.over(_PIECE.finditer(text))]
    first, middle, last = (
        _at_a_space(text, starts[at]) for at in (_END_PIECES, len(starts) // 2, -_END_PIECES)
    )

    change = partial(_change, case)

    shorter = yield from case.classify([text[first:], text[:last]])
    case.ignored_ends = change(shorter[0]) < _SAME, change(shorter[1]) < _SAME
    if idle := list(compress((first, last), case.ignored_ends)):
        turned = yield from case.classify(f"{text[at:]} {text[:at]}" for at in (*idle, middle))
        case.is_truncated = max(map(change, turned)) > _OTHER


def find_window(case: Case) -> Work[tuple[int, int]]:
    """The characters that the classifier reads. For a function, a little less than those."""
    if not case.classifier.is_opaque:
        return case.encoded.span
    text, (ignores_start, ignores_end) = case.encoded.text, case.ignored_ends
    cuts = [_at_a_space(text, len(text) * step // _CUTS) for step in range(_CUTS + 1)]

    def count_unchanged(shortened: list[str]) -> Work[int]:
        answers = yield from case.classify(shortened)
        return len(list(takewhile(lambda logits: _change(case, logits) < _SAME, answers)))

    start, end = 0, len(text)
    if ignores_start:
        start = cuts[1 + (yield from count_unchanged([text[at:] for at in cuts[1:-1]]))]
    if ignores_end:
        end = cuts[-2 - (yield from count_unchanged([text[:at] for at in cuts[-2:0:-1]]))]
    return start, max(start, end)


def unread_windows(case: Case, text: str) -> Iterator[str]:
    classifier, tail = case.classifier, case.encoded.tail
    encoded = classifier.read(text + tail)
    while encoded.truncated and encoded.seen:
        encoded = classifier.read(max(encoded.unread, key=len) + tail)
        if encoded.words:
            yield encoded.seen.strip()


def would_matter(case: Case, passage: str) -> Work[bool]:
    """A function may ignore words because it does not know them, and not for where they are."""
    if not case.classifier.is_opaque:
        return True
    text = case.encoded.text
    answers = yield from case.classify([f"{passage} {text}", f"{text} {passage}"])
    return max(_change(case, logits) for logits in answers) > _OTHER


def _change(case: Case, logits: Logits) -> float:
    return float(np.abs(logits - case.own_logits).max())


def in_windows(case: Case, passage: str) -> Iterator[str]:
    """The passage, and if it may be cut, overlapping runs of it that cannot be."""
    yield passage
    if may_be_cut(case, passage):
        spans = [piece.span() for piece in _PIECE.finditer(passage)]
        for first in (*range(0, len(spans) - _RUN, _STRIDE), len(spans) - _RUN):
            start, end = spans[first][0], spans[first + _RUN - 1][1]
            yield passage[_at_a_space(passage, start) : _at_a_space(passage, end)].strip()


def _at_a_space(text: str, at: int) -> int:
    """The start of an ordinary word, whose pieces could otherwise pass for other words."""
    if at >= len(text) or text[at].isspace():
        return at
    return space + 1 if (space := text.rfind(" ", max(at - 20, 0), at)) >= 0 else at
