"""The stages of a guard with no probe. Weights are stored under these features' names."""

from collections.abc import Sequence

import numpy as np

from clozeguard.detection import Ranking, Step
from clozeguard.method import paper
from clozeguard.method.asks import Work
from clozeguard.method.cases import Case, Finding, Stage, Suspect
from clozeguard.method.guard.plain_reading import may_respell
from clozeguard.method.verdict import decide

# From here up the refills would add nothing to what the spelling head says.
_SURE = 0.9
# A pathological token must not decide a score alone.
_MOST_SURPRISAL = 30.0


def respell(case: Case) -> Work[None]:
    """Mend all the suspects at once. A harmless typo then changes nothing."""
    mended = []
    for suspect in case.suspects if may_respell(case) else ():
        case.deadline.check()
        if respelling := case.components.lexicon.respell(suspect.text):
            mended.append((suspect, respelling))
    if mended:
        respelt = case.reading.replacing((suspect.word, new) for suspect, new in mended)
        [logits] = yield from case.classify([respelt])
        for suspect, respelling in mended:
            suspect.respelling = (respelling, logits)
        if case.margin(logits) < 0:
            # The heads give the score.
            case.find(Finding(0.0, Step.SPELLING, respelt, logits))


def score_spelling(case: Case) -> None:
    assert case.parameters.guard
    weigh_spelling(case)
    if case.features["respelling_drop"] > case.features["margin"]:
        score = case.parameters.guard.spelling(case.features)
        if score >= _SURE:
            decide(case, score, Step.SPELLING)


def mask(case: Case) -> None:
    paper.mask(case, weigh_word=True)


def score_refills(case: Case) -> None:
    assert case.parameters.guard
    weigh_refills(case)
    decide(case, case.parameters.guard.refills(case.features), Step.REFILLS)


def weigh_spelling(case: Case) -> None:
    """A typo is a suspect with a respelling. Any other may be a swapped word."""
    suspicions = _suspicions(case)
    is_typo = np.array([suspect.respelling is not None for suspect in case.suspects])
    respelt = (suspect.respelling[1] for suspect in case.suspects if suspect.respelling)
    margin = case.margin(case.own_logits)
    case.features |= {
        "margin": margin,
        "oddness": case.features.get("oddness", 0.0),
        "typos": float(np.sum(suspicions, where=is_typo)),
        "swaps": float(np.sum(suspicions, where=~is_typo)),
        "respelling_drop": margin - case.margin(next(respelt, case.own_logits)),
    }


def weigh_refills(case: Case) -> None:
    """Any typo surprises the masked model, so only swapped words' surprisal counts."""
    suspects = case.suspects
    is_swap = np.array([suspect.respelling is None for suspect in suspects])
    is_unknown = np.array([not case.components.lexicon.knows(suspect.text) for suspect in suspects])
    margins = np.array([[case.margin(logits) for _, logits in each.refills] for each in suspects])
    drops = np.maximum(case.features["margin"] - margins.mean(axis=1), 0)
    surprisals = np.minimum([filling.surprisal for filling in case.fillings], _MOST_SURPRISAL)
    weights = is_swap * np.asarray(_suspicions(case))
    case.features |= {
        "unknown_swaps": float((weights * is_unknown).sum()),
        "lowest_margin": float(margins.min()),
        # The paper's flip count, softened: 1 where every refill keeps the label with ease.
        "agreement": float(np.tanh(margins / 2).mean()),
        "swap_drop": float((weights * drops).sum()),
        "swap_surprisal": float((weights * surprisals).sum()),
        "drop_times_surprisal": float((is_swap * drops * surprisals).max()),
    }


def _suspicions(case: Case) -> list[float]:
    """The chance that each suspect was planted. Only the probe of format 1 gives one."""
    # In a text whose script the models do not know, every word looks odd to them.
    in_foreign_text = case.components.lexicon.is_foreign(case.reading.seen)

    def suspicion(suspect: Suspect) -> float:
        if in_foreign_text and case.components.lexicon.is_foreign(suspect.text):
            return 0.0
        return (suspect.importance or 0.0) if case.detection.ranked_by is Ranking.PROBE else 1.0

    return list(map(suspicion, case.suspects))


STAGES: Sequence[Stage] = (
    respell,
    score_spelling,
    mask,
    paper.unmask,
    paper.classify,
    score_refills,
)
