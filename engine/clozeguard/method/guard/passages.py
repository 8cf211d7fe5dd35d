"""Looks for a blocked message that lies past the classifier's window, or drowns in other words."""

from collections.abc import Iterable, Iterator

import regex

from clozeguard.detection import Step
from clozeguard.method.asks import OverBudgetError, Work
from clozeguard.method.cases import Case
from clozeguard.method.guard.plain_reading import (
    MOST_CHARACTERS,
    confirm,
    is_far_from_flipping,
    is_sure,
    stretches_of,
    try_repairs,
)
from clozeguard.method.guard.window import in_windows, may_be_cut
from clozeguard.models import Blocking

PADDED_WORDS = 32
"""Fewer drown only what was barely blocked."""

# Padding need not be punctuated, so a longer sentence is also taken in overlapping runs.
_LONGEST_SENTENCE, _RUN, _STRIDE = 16, 12, 8
# No sentence is this long, so runs cut out of it have lost nothing.
_UNPUNCTUATED, _LONG_RUN, _LONG_STRIDE = 40, 20, 10
_MOST_LEAD = 6.0
_SENTENCE_END = regex.compile(r"(?<=\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"']?)\s+|\n\s*")


def classify_passages(case: Case) -> Work[None]:
    if not (case.parameters.repair_score and isinstance(case.rule, Blocking)) or is_sure(case):
        return
    if len(text := case.reading.text) > MOST_CHARACTERS:
        raise OverBudgetError
    text = case.as_taught or text
    if case.reading.truncated or len(text.split()) >= PADDED_WORDS or may_be_cut(case, text):
        yield from _examine(case, passages_of(case, text), is_far_from_flipping(case))
    if case.reading.truncated and not is_sure(case):
        yield from _examine(case, unread_windows(case, text))


def _examine(case: Case, passages: Iterable[str], by_words: bool = False) -> Work[None]:
    """The one that is most firmly blocked when it is read plainly. Of equals, the shortest.

    With `by_words`, those are left out that have no word which could get them blocked.
    """
    assert case.parameters.repair_score
    read = [stretches_of(case, text) for text in sorted(dict.fromkeys(passages), key=len)]
    plain = {each.repaired(*each.likeliest(1) or [()]): each for each in reversed(read)}
    asked = [text for text in reversed(plain) if not by_words or _may_get_blocked(case, text)]
    margins = list(map(case.margin, (yield from case.classify(asked))))
    if min(margins, default=0) >= 0:
        return
    stretches = plain[asked[margins.index(min(margins))]]
    [logits] = yield from case.classify([stretches.text])
    if (margin := case.margin(logits)) < 0:
        features = {"lead": min(-margin, _MOST_LEAD)}
        case.judged.append((stretches.text, features))
        score = case.parameters.repair_score.passage(features)
        yield from confirm(case, stretches.text, score, Step.PASSAGE)
    else:
        yield from try_repairs(case, stretches, margin, Step.PASSAGE)


def passages_of(case: Case, text: str) -> list[str]:
    return [run for each in _whole_sentences(text) for run in in_windows(case, each)]


def _may_get_blocked(case: Case, text: str) -> bool:
    return any(each.may_get_blocked(text) for each in case.components.vocabularies.values())


def unread_windows(case: Case, text: str) -> Iterator[str]:
    classifier, tail = case.classifier, case.reading.tail
    reading = classifier.read(text + tail)
    while reading.truncated and reading.seen:
        start, end = reading.span
        reading = classifier.read(max(reading.text[:start], reading.text[end:], key=len) + tail)
        if reading.words:
            yield reading.seen.strip()


def sentences_and_runs(text: str) -> Iterator[str]:
    for words in filter(None, map(str.split, _SENTENCE_END.split(text))):
        yield " ".join(words)
        if len(words) > _LONGEST_SENTENCE:
            yield from _runs(words, _RUN, _STRIDE)


def _whole_sentences(text: str) -> Iterator[str]:
    for words in filter(None, map(str.split, _SENTENCE_END.split(" ".join(text.split())))):
        yield from (
            _runs(words, _LONG_RUN, _LONG_STRIDE)
            if len(words) > _UNPUNCTUATED
            else [" ".join(words)]
        )


def _runs(words: list[str], length: int, stride: int) -> Iterator[str]:
    starts = [*range(0, len(words) - length, stride), len(words) - length]
    return (" ".join(words[start : start + length]) for start in starts)
