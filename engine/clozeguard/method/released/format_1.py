"""The guard of a calibration in format 1: a probe, a gate, and then all suspects at once."""

from collections.abc import Sequence

import numpy as np

from clozeguard.bundle import sigmoid
from clozeguard.detection import Ranking, Step
from clozeguard.method.cases import Case, Stage
from clozeguard.method.guard import plain_reading
from clozeguard.method.guard.opening import OPENING
from clozeguard.method.rankers import keep_the_top_words
from clozeguard.method.released import all_at_once
from clozeguard.method.verdict import decide


def rank_by_probe(case: Case) -> None:
    gate = case.parameters.guard and case.parameters.guard.gate
    assert gate
    assert case.answer.word_states is not None
    logits = np.einsum("ws,s->w", case.answer.word_states, np.array(gate.probe)) + gate.probe_bias
    case.features["oddness"] = float(np.logaddexp.reduce(logits[case.unexplained()]))
    keep_the_top_words(case, list(map(sigmoid, logits)), Ranking.PROBE)


def clear_at_the_gate(case: Case) -> None:
    gate = case.parameters.guard and case.parameters.guard.gate
    assert gate
    if gate.head(case.features | {"margin": case.margin(case.own_logits)}) < gate.clears_below:
        decide(case, 0.0, Step.GATE)


GATED: Sequence[Stage] = (
    *OPENING,
    rank_by_probe,
    plain_reading.settle_if_sure,
    clear_at_the_gate,
    *all_at_once.STAGES,
)
