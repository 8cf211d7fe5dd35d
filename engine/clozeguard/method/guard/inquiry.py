"""When to stop examining a text. Stored scores are replayed by the same rule, for another rate."""

import math
from collections.abc import Sequence

from clozeguard.bundle.inquiry import MOST_SUSPECTS
from clozeguard.detection import Step
from clozeguard.method.cases import Case, Kit

# From here up another suspect would add nothing.
_SURE = 0.98
# With fewer, any word surprises the masked model, so only a repair that flips the label counts.
_FEWEST_WORDS = 3
# The false-alarm rate to these powers is the share of ordinary texts that gets to each suspect.
_SPENDING = (0.52, 0.7, 0.85)

Trail = Sequence[float]


def judge(case: Case, kit: Kit) -> None:
    """After the gate, and after each suspect."""
    step = len(case.trail)
    is_bare = len(case.reading.words) < _FEWEST_WORDS and step >= len(case.suspects)
    case.trail.append(0.0 if is_bare and not case.finding else kit.step_heads[step](case.features))
    if (score := _settled(step, case.trail[step], kit.levels)) is not None:
        examined = Step.REFILLS if case.detection.queries.mlm else Step.SPELLING
        case.decide(score, examined if step else Step.GATE)


def replay(trail: Trail, levels: Sequence[float]) -> float:
    """The score of a text that was examined with no levels, had there been these."""
    found, *scores = trail
    settled = (_settled(step, score, levels) for step, score in enumerate(scores))
    return max(found, next(score for score in settled if score is not None))


def levels_for(rate: float, ordinary: Sequence[Trail]) -> list[float]:
    """The fewer alarms are allowed, the fewer texts are worth a look."""
    levels, going_on = [], [trail[1:] for trail in ordinary]
    for step, power in enumerate(_SPENDING):
        ranked = sorted((own[step] for own in going_on if own[step + 1 :]), reverse=True)
        kept = math.ceil(rate**power * len(ordinary))
        # Midway, so that no text's fate hangs on its last digit.
        levels.append((ranked[kept - 1] + ranked[kept]) / 2 if 0 < kept < len(ranked) else 0.0)
        going_on = [own for own in going_on if own[step + 1 :] and own[step] >= levels[step]]
    return levels


def _settled(step: int, score: float, levels: Sequence[float]) -> float | None:
    """The gate only ever clears: by itself it would accuse every rare word."""
    if step == MOST_SUSPECTS or (step and score >= _SURE):
        return score
    return 0.0 if step < len(levels) and score < levels[step] else None
