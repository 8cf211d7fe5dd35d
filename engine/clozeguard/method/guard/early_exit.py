"""When to stop examining a text. Stored scores are replayed by the same rule, for another rate."""

import math
from collections.abc import Sequence

from clozeguard.bundle import MOST_SUSPECTS
from clozeguard.detection import Step
from clozeguard.method.cases import Case
from clozeguard.method.verdict import decide

# From here up another suspect would add nothing.
_SURE = 0.98
# With fewer, any word surprises the masked model, so only a repair that flips the label counts.
_FEWEST_WORDS = 3
# The false-alarm rate to these powers is the share of ordinary texts that gets to each suspect.
_SPENDING = (0.52, 0.7, 0.85)


def judge(case: Case) -> None:
    """Before the first suspect, where it is the gate, and after each."""
    step, search = len(case.step_scores), case.parameters.swap_search
    assert search
    is_bare = len(case.reading.words) < _FEWEST_WORDS and step >= len(case.suspects)
    own = 0.0 if is_bare and not case.finding else search.heads[step](case.features)
    case.step_scores.append(own)
    if (score := _settled(step, own, case.parameters.exit_thresholds)) is not None:
        examined = Step.REFILLS if case.detection.queries.mlm else Step.SPELLING
        decide(case, score, examined if step else Step.GATE)


def replay(step_scores: Sequence[float], exits: Sequence[float]) -> float:
    """The score of a text that was examined with no exit thresholds, had there been these."""
    found, *scores = step_scores
    settled = (_settled(step, score, exits) for step, score in enumerate(scores))
    return max(found, next((score for score in settled if score is not None), 0.0))


def exit_thresholds_for(rate: float, ordinary: Sequence[Sequence[float]]) -> list[float]:
    """From each text's step scores. The fewer alarms are allowed, the fewer texts go on."""
    exits, going_on = [], [step_scores[1:] for step_scores in ordinary]
    for step, power in enumerate(_SPENDING):
        ranked = sorted((own[step] for own in going_on if own[step + 1 :]), reverse=True)
        kept = math.ceil(rate**power * len(ordinary))
        # Midway, so that no text's fate hangs on its last digit.
        exits.append((ranked[kept - 1] + ranked[kept]) / 2 if 0 < kept < len(ranked) else 0.0)
        going_on = [own for own in going_on if own[step + 1 :] and own[step] >= exits[step]]
    return exits


def _settled(step: int, score: float, exits: Sequence[float]) -> float | None:
    """The gate only ever clears: by itself it would accuse every rare word."""
    if step == MOST_SUSPECTS or (step and score >= _SURE):
        return score
    return 0.0 if step < len(exits) and score < exits[step] else None
