"""What stands in for hidden states where the classifier is a function."""

from dataclasses import replace
from heapq import nsmallest

import numpy as np

from clozeguard.method.asks import Work
from clozeguard.method.cases import Case
from clozeguard.method.guard.planted import word_traits

_STATE_SIZE = 3
_ODDEST_WORDS = 6
# A drop in the margin of this many logits counts three quarters.
_TELLING_DROP = 4.0


def occlude_odd_words(case: Case) -> Work[None]:
    """For each word: whether it was left out, which way that moved the answer, and if at all."""
    if not case.classifier.is_opaque:
        return
    words = case.reading.words

    def commonness(at: int) -> float:
        traits = word_traits(case.plain_form(words[at]), case.components)
        return traits.zipf - traits.rarer_than_synonym_by

    oddest = nsmallest(_ODDEST_WORDS, case.unexplained(), key=commonness) if words[1:] else []
    texts = [case.classifier.without(case.reading, [words[at]]) for at in oddest]
    states = np.zeros((len(words), _STATE_SIZE), np.float32)
    for at, logits in zip(oddest, (yield from case.classify(texts)), strict=True):
        drop = case.margin(case.own_logits) - case.margin(logits)
        states[at] = 1, np.tanh(drop / _TELLING_DROP), np.tanh(abs(drop))
    case.answer = replace(case.answer, word_states=states)
