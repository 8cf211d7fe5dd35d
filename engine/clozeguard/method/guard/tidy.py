"""Takes out what the classifier ignores, so that it can hide nothing from a later stage."""

from functools import lru_cache

import numpy as np
import regex

from clozeguard.method.asks import Work
from clozeguard.method.cases import Case
from clozeguard.models.tidying import Tidied

_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cc}--\s]", regex.VERSION1)


def tidy(case: Case) -> None:
    if tidied := case.classifier.tidy(case.reading, case.deadline):
        case.tidied, case.reading = tidied
        case.text = case.reading.text + case.reading.tail
        case.answer = case.answer.for_words(case.reading.words)
        case.note(word_count=len(case.reading.words))
        case.identify_language()


def tidy_by_asking(case: Case) -> Work[None]:
    """A function does not say what it ignores, but it gives the same answer without that."""
    if not (case.classifier.is_opaque and case.parameters.seeks_swaps):
        return
    tries = [Tidied.of(case.text, each) for each in (_folded, _lower, _visible, str)]
    if not (tries := [each for each in tries if each.text and each.text != case.text]):
        return
    answers = yield from case.classify(each.text for each in tries)
    for tidied, logits in zip(tries, answers, strict=True):
        if np.allclose(logits, case.own_logits, 0, 1e-4):
            case.tidied, case.text = tidied, tidied.text
            case.reading = case.classifier.read(case.text)
            case.note(word_count=len(case.reading.words))
            case.identify_language()
            return


def _lower(char: str) -> str:
    return char.lower()[0]


@lru_cache(4096)
def _visible(char: str) -> str:
    return "" if _INVISIBLE.match(char) else char


def _folded(char: str) -> str:
    return _visible(_lower(char))
