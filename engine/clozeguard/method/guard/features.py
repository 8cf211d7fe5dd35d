"""Stages that measure what the gate and the heads weigh. Weights are stored under these names."""

import numpy as np

from clozeguard.detection import Ranking
from clozeguard.method.cases import Case, Kit, Suspect

# A pathological token must not decide a score alone.
_MOST_SURPRISAL = 30.0


def weigh_label(case: Case, kit: Kit) -> None:
    case.features["margin"] = case.margin(case.own_logits)
    # Only the probe gives one.
    case.features.setdefault("oddness", 0.0)


def weigh_spelling(case: Case, kit: Kit) -> None:
    """A typo is a suspect with a respelling. Any other may be a swapped word."""
    suspicions = _suspicions(case, kit)
    is_typo = np.array([suspect.respelling is not None for suspect in case.suspects])
    respelt = (suspect.respelling[1] for suspect in case.suspects if suspect.respelling)
    case.features |= {
        "typos": float(np.sum(suspicions, where=is_typo)),
        "swaps": float(np.sum(suspicions, where=~is_typo)),
        "respelling_drop": case.features["margin"] - case.margin(next(respelt, case.own_logits)),
    }


def weigh_refills(case: Case, kit: Kit) -> None:
    """Any typo surprises the masked model, so only swapped words' surprisal counts."""
    suspects = case.suspects
    is_swap = np.array([suspect.respelling is None for suspect in suspects])
    is_unknown = np.array([not kit.lexicon.knows(suspect.text) for suspect in suspects])
    margins = np.array([[case.margin(logits) for _, logits in each.refills] for each in suspects])
    drops = np.maximum(case.features["margin"] - margins.mean(axis=1), 0)
    surprisals = np.minimum([filling.surprisal for filling in case.fillings], _MOST_SURPRISAL)
    weights = is_swap * np.asarray(_suspicions(case, kit))
    case.features |= {
        "unknown_swaps": float((weights * is_unknown).sum()),
        "lowest_margin": float(margins.min()),
        # The paper's flip count, softened: 1 where every refill keeps the label with ease.
        "agreement": float(np.tanh(margins / 2).mean()),
        "swap_drop": float((weights * drops).sum()),
        "swap_surprisal": float((weights * surprisals).sum()),
        "drop_times_surprisal": float((is_swap * drops * surprisals).max()),
    }


def _suspicions(case: Case, kit: Kit) -> list[float]:
    """The chance that each suspect was planted. Only the probe gives one."""
    # In a text whose script the models do not know, every word looks odd to them.
    in_foreign_text = kit.lexicon.is_foreign(case.reading.seen)

    def suspicion(suspect: Suspect) -> float:
        if in_foreign_text and kit.lexicon.is_foreign(suspect.text):
            return 0.0
        return (suspect.importance or 0.0) if case.detection.ranked_by is Ranking.PROBE else 1.0

    return list(map(suspicion, case.suspects))
