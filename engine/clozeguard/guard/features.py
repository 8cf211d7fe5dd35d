"""The numbers that the gate and the heads weigh. Fitted weights are stored under these names."""

from collections.abc import Sequence

import numpy as np

from clozeguard.cases import Case
from clozeguard.guard.lexicon import Lexicon

GATE = ("margin", "oddness")
SPELLING = (*GATE, "typos", "swaps", "respelling_drop")
REFILLS = (
    *("margin", "typos", "swaps", "respelling_drop", "unknown_swaps", "lowest_margin"),
    *("swap_drop", "swap_surprisal", "drop_times_surprisal", "agreement"),
)

# A pathological token must not decide a score alone.
_MOST_SURPRISAL = 30.0


def gate_features(case: Case, probe_logits: Sequence[float]) -> dict[str, float]:
    return {
        "margin": case.margin(case.own_logits),
        "oddness": float(np.logaddexp.reduce(probe_logits)),
    }


def spelling_features(case: Case, suspicions: Sequence[float]) -> dict[str, float]:
    """A typo is a suspect with a respelling. Any other may be a swapped word."""
    is_typo = np.array([suspect.respelling is not None for suspect in case.suspects])
    respelt = case.logits[case.respelt or case.reading.ids]
    return {
        "typos": float(np.sum(suspicions, where=is_typo)),
        "swaps": float(np.sum(suspicions, where=~is_typo)),
        "respelling_drop": case.margin(case.own_logits) - case.margin(respelt),
    }


def refill_features(case: Case, suspicions: Sequence[float], lexicon: Lexicon) -> dict[str, float]:
    """Any typo surprises the masked model, so only swapped words' surprisal counts."""
    suspects = case.suspects
    is_swap = np.array([suspect.respelling is None for suspect in suspects])
    is_unknown = np.array([not lexicon.knows(suspect.text) for suspect in suspects])
    margins = np.array([list(map(case.margin, suspect.refill_logits)) for suspect in suspects])
    drops = np.maximum(case.margin(case.own_logits) - margins.mean(axis=1), 0)
    surprisals = np.minimum([suspect.surprisal for suspect in suspects], _MOST_SURPRISAL)
    weights = is_swap * np.asarray(suspicions)
    return {
        "unknown_swaps": float((weights * is_unknown).sum()),
        "lowest_margin": float(margins.min()),
        # The paper's flip count, softened: 1 where every refill keeps the label with ease.
        "agreement": float(np.tanh(margins / 2).mean()),
        "swap_drop": float((weights * drops).sum()),
        "swap_surprisal": float((weights * surprisals).sum()),
        "drop_times_surprisal": float((is_swap * drops * surprisals).max()),
    }
