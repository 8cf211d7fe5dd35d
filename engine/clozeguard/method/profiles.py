"""Each way to examine a text, as its list of stages. The first that decides a text ends it."""

from collections.abc import Sequence

from clozeguard.bundle import Parameters, Settings
from clozeguard.method import paper
from clozeguard.method.cases import Stage
from clozeguard.method.guard import all_at_once, early_exit, passages, plain_reading, suspects
from clozeguard.method.guard.normalised_form import compare_normalised_form
from clozeguard.method.guard.occlusion import occlude_odd_words
from clozeguard.method.guard.tidy import tidy, tidy_by_asking
from clozeguard.method.released import format_1, format_2

LABELLED: Sequence[Stage] = (paper.read, paper.label)

GRADMLMD: Sequence[Stage] = (
    paper.read,
    paper.label,
    paper.pass_blocked,
    paper.rank,
    paper.mask,
    paper.unmask,
    paper.classify,
    paper.score,
)

# The guard with no attacks to fit on.
DISGUISES_ONLY: Sequence[Stage] = (
    paper.read,
    tidy,
    paper.label,
    paper.pass_blocked,
    compare_normalised_form,
    plain_reading.compare_readings,
    passages.classify_passages,
    plain_reading.settle,
)

# The guard as it is fitted where the classifier shows its hidden states, or is a function.
SWAP_SEARCH: Sequence[Stage] = (
    paper.read,
    tidy,
    paper.label,
    paper.pass_blocked,
    tidy_by_asking,
    compare_normalised_form,
    plain_reading.compare_readings,
    passages.classify_passages,
    plain_reading.settle_if_explained,
    occlude_odd_words,
    suspects.rank_by_probe,
    plain_reading.settle_if_sure,
    early_exit.judge,
    suspects.examine_suspect,
    early_exit.judge,
    suspects.examine_suspect,
    early_exit.judge,
    suspects.examine_suspect,
    early_exit.judge,
)

# The guard with no probe.
ALL_AT_ONCE: Sequence[Stage] = (
    paper.read,
    tidy,
    paper.label,
    paper.pass_blocked,
    tidy_by_asking,
    compare_normalised_form,
    plain_reading.compare_readings,
    passages.classify_passages,
    plain_reading.settle_if_explained,
    paper.rank,
    plain_reading.settle_if_sure,
    all_at_once.respell,
    all_at_once.score_spelling,
    all_at_once.mask,
    paper.unmask,
    paper.classify,
    all_at_once.score_refills,
)


def stages_for(settings: Settings, parameters: Parameters) -> Sequence[Stage]:
    """A calibration always gets the stages that it was fitted for."""
    if settings.score == "flips":
        return GRADMLMD
    if parameters.guard and parameters.guard.gate:
        stages = format_1.GATED
    else:
        stages = (
            SWAP_SEARCH
            if parameters.swap_search
            else ALL_AT_ONCE
            if parameters.guard
            else DISGUISES_ONLY
        )
    return stages if parameters.repair_score else format_2.as_stored(stages)
