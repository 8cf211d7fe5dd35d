"""Each way to examine a text, as its list of stages. The first that decides a text ends it."""

from collections.abc import Sequence

from clozeguard.bundle import Parameters, Settings
from clozeguard.method import paper, trial_refills
from clozeguard.method.cases import Stage
from clozeguard.method.guard import early_exit, plain_reading, planted, suspects
from clozeguard.method.guard.opening import OPENING
from clozeguard.method.released import format_1, format_2
from clozeguard.method.sameness import confirm_function

LABELLED: Sequence[Stage] = (paper.read, paper.label)

GRADMLMD: Sequence[Stage] = (
    paper.read,
    paper.label,
    paper.pass_blocked,
    confirm_function,
    paper.rank,
    trial_refills.settle_if_steady,
    paper.mask,
    paper.unmask,
    paper.classify,
    paper.score,
)

GUARD: Sequence[Stage] = (
    *OPENING,
    planted.rank_by_probe,
    plain_reading.settle_if_sure,
    early_exit.judge,
    planted.ask_masked_model,
    early_exit.judge,
    suspects.examine_suspects,
    early_exit.judge,
    suspects.examine_suspects,
    early_exit.judge,
    suspects.examine_suspects,
    early_exit.judge,
)


def stages_for(settings: Settings, parameters: Parameters) -> Sequence[Stage]:
    """A calibration always gets the stages that it was fitted for. Every new guard gets `GUARD`."""
    if settings.score == "flips":
        return GRADMLMD
    stages = GUARD
    if parameters.guard:
        stages = format_1.GATED if parameters.guard.gate else format_2.ALL_AT_ONCE
    elif parameters.swap_search and parameters.swap_search.is_format_2:
        stages = format_2.SWAP_SEARCH
    return stages if parameters.repair_score else format_2.as_stored(stages)
