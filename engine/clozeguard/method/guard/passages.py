"""Looks for a blocked message that lies past the classifier's window, or drowns in other words."""

import math
from collections.abc import Iterable, Iterator
from operator import itemgetter

import regex

from clozeguard.detection import Step
from clozeguard.method.asks import OverBudgetError, Work
from clozeguard.method.cases import Case
from clozeguard.method.guard.plain_reading import (
    MOST_CHARACTERS,
    confirm,
    is_sure,
    read_within_budget,
)
from clozeguard.models import Blocking

# Fewer words than this drown only what was barely blocked.
_PADDED_WORDS = 32
# Padding need not be punctuated, so a longer sentence is also taken in overlapping runs.
_LONGEST_SENTENCE, _RUN, _STRIDE = 16, 12, 8
# Long ordinary texts often hold a sentence that is just blocked, so only a firm lead counts fully.
_TELLING_LEAD = 2.5
_SENTENCE_END = regex.compile(r"(?<=\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"']?)\s+|\n\s*")


def classify_passages(case: Case) -> Work[None]:
    if (
        case.components.vocabulary is None
        or is_sure(case)
        or not isinstance(rule := case.rule, Blocking)
    ):
        return
    if len(text := case.reading.text) > MOST_CHARACTERS:
        raise OverBudgetError
    plain, unread = case.plain, ""
    if case.reading.truncated:
        plain = read_within_budget(case, text).best()
        lead, window = yield from _most_blocked(case, rule, _unread_windows(case, plain))
        unread = window if lead > 0 else ""
    if case.reading.truncated or len(plain.split()) >= _PADDED_WORDS:
        lead, sentence = yield from _most_blocked(case, rule, _sentences(plain))
        if lead > 0:
            weight = 1.0 if sentence in unread else math.tanh(lead / _TELLING_LEAD) ** 3
            yield from confirm(case, sentence, weight, Step.PASSAGE)
    if unread:
        yield from confirm(case, unread, 1.0, Step.PASSAGE)


def _most_blocked(case: Case, rule: Blocking, passages: Iterable[str]) -> Work[tuple[float, str]]:
    """Of equals, the shortest."""
    texts = sorted(passages, key=len)
    leads = map(rule.lead, (yield from case.classify(texts)))
    return max(zip(leads, texts, strict=True), key=itemgetter(0), default=(0.0, ""))


def _unread_windows(case: Case, text: str) -> Iterator[str]:
    classifier, tail = case.classifier, case.reading.tail
    reading = classifier.read(text + tail)
    while reading.truncated and reading.seen:
        start, end = reading.span
        reading = classifier.read(max(reading.text[:start], reading.text[end:], key=len) + tail)
        if reading.words:
            yield reading.seen.strip()


def _sentences(text: str) -> Iterator[str]:
    for sentence in _SENTENCE_END.split(text):
        if words := sentence.split():
            yield " ".join(words)
        if len(words) > _LONGEST_SENTENCE:
            starts = [*range(0, len(words) - _RUN, _STRIDE), len(words) - _RUN]
            yield from (" ".join(words[start : start + _RUN]) for start in starts)
