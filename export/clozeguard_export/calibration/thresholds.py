"""Chooses a threshold from scores. A text is flagged when its score is above it."""

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import zip_longest

import numpy as np
from msgspec.structs import asdict, replace

from clozeguard.bundle import Calibration, Evidence, Parameters, Scored, Settings
from clozeguard.bundle.calibration import LongThresholds
from clozeguard.bundle.parameters import LEAST_THRESHOLD, SwapSearch
from clozeguard.errors import InputError
from clozeguard.guard.swaps import replay
from clozeguard_export import measures
from clozeguard_export.calibration.evidence import passing, scores

# The best F1 usually comes at about this false-alarm rate.
_RATE_OF_BEST_F1 = 0.15
_LONG_TEXTS, _FEWEST_LONG = (32, 64, 128, 256), 20
# Padding must not hide what nobody does by accident.
_BELOW_CERTAIN = 0.998
_SWAP_WEIGHTS = (1.0, 0.5, 2.0, 0.25, 0.1)
# People who evade a block mostly respell, so until the texts show otherwise, disguises come first.
_SWAP_WEIGHT_WITH_BLOCK = 0.25
# Few texts lie above a threshold, so catches are averaged over these multiples of the rate.
_NEARBY_RATES = (0.5, 1, 2)
# As a share of the attacks. One or two ordinary texts can make a smaller difference.
_CLEARLY_MORE = 0.05


# The false-alarm rate to these powers is the share of ordinary texts that gets past each step.
# A gate that sees no hidden states knows less, so it lets more go on.
_PAST_THE_GATE, _PAST_A_BLIND_GATE, _PAST_LATER_STEPS = 0.43, 0.26, (0.6, 0.87, 0.96)


def choose_threshold(
    settings: Settings, parameters: Parameters, evidence: Evidence, rate: float | None
) -> Calibration:
    """For a false-alarm rate if one is given, else for the best F1 on the pairs."""
    if parameters.swap_search:
        parameters, evidence = for_rate(parameters, evidence, rate or _RATE_OF_BEST_F1)
    if rate is not None:
        if not evidence.clean:
            raise InputError("This calibration holds no clean texts. Give --clean FILE.")
        check_enough_texts(distinct_passing(evidence.clean), rate, bool(parameters.block))
        method, threshold = "false_alarm_rate", threshold_for(evidence.clean, rate)
        threshold = max(threshold, least_threshold(parameters))
    elif not evidence.attacks:
        raise InputError("No pair is usable: an attack must change this classifier's label.")
    else:
        sides = scores(evidence.originals), scores(evidence.attacks)
        method, threshold = "best_f1", best_f1_threshold(*sides)
    fit = Calibration(
        **asdict(parameters),
        settings=settings,
        threshold=threshold,
        method=method,
        figures={},
        evidence=evidence,
        hurried_threshold=_hurried_threshold(evidence.clean, rate) if rate else None,
        long_thresholds=long_thresholds(evidence.clean, threshold, rate) if rate else [],
    )
    return replace(fit, figures=_figures(fit, rate))


def _hurried_threshold(clean: Sequence[Scored], rate: float) -> float | None:
    """The rate holds for it whichever texts run out of time."""
    if any(row.hurried_score is None for row in clean):
        return None
    either = [replace(row, score=max(row.score, row.hurried_score or 0)) for row in clean]
    return max(threshold_for(either, rate), LEAST_THRESHOLD)


def long_thresholds(clean: Sequence[Scored], threshold: float, rate: float) -> LongThresholds:
    """Long texts get one of their own where they are surely flagged more often than the rate."""
    found: LongThresholds = []
    for words in _LONG_TEXTS:
        longer = [row for row in clean if row.word_count > words]
        alarms = measures.rate(row.score > threshold for row in one_of_each_family(longer))
        if alarms["count"] >= _FEWEST_LONG and alarms["interval"][0] > rate:
            found.append((words, threshold := min(threshold_for(longer, rate), _BELOW_CERTAIN)))
    return found


def for_rate(
    parameters: Parameters, evidence: Evidence, rate: float
) -> tuple[Parameters, Evidence]:
    """The swap search's exit thresholds and its share of a rate, and the scores that they give."""
    search = parameters.swap_search
    assert search
    # Never the texts that set the threshold, or the real rate would be higher than it seems.
    chosen = evidence.exits or evidence.fitted
    exits = exit_thresholds_for(search, rate, [row.step_scores for row in passing(chosen)])
    exits = [max(own) for own in zip_longest(exits, evidence.least_exits, fillvalue=0.0)]
    usual = _SWAP_WEIGHT_WITH_BLOCK if parameters.block else 1.0
    best = replace(parameters, exit_thresholds=exits, swap_weight=usual)
    if len(passing(evidence.fitted)) >= comfortable_count(rate):
        choices = [replace(best, swap_weight=weight) for weight in (usual, *_SWAP_WEIGHTS)]
        catches = [catch_when_fitted(each, evidence, rate) for each in choices]
        if max(catches) > catches[0] + _CLEARLY_MORE:
            best = choices[catches.index(max(catches))]
    names = ("clean", "originals", "attacks", "typos", "fitted")
    rows = {name: _replayed(getattr(evidence, name), best) for name in names}
    return best, replace(evidence, **rows)


def exit_thresholds_for(
    search: SwapSearch, rate: float, ordinary: Sequence[Sequence[float]]
) -> list[float]:
    """From each text's step scores. The fewer alarms are allowed, the fewer texts go on."""
    gate = (_PAST_THE_GATE if search.reads_states else _PAST_A_BLIND_GATE) if search.gated else 0
    powers = (gate, *_PAST_LATER_STEPS)
    exits, going_on = [], [step_scores[1:] for step_scores in ordinary]
    for step, power in enumerate(powers):
        ranked = sorted((own[step] for own in going_on if own[step + 1 :]), reverse=True)
        kept = math.ceil(rate**power * len(ordinary))
        # Midway, so that no text's fate hangs on its last digit.
        exits.append((ranked[kept - 1] + ranked[kept]) / 2 if 0 < kept < len(ranked) else 0.0)
        going_on = [own for own in going_on if own[step + 1 :] and own[step] >= exits[step]]
    return exits


def catch_when_fitted(parameters: Parameters, evidence: Evidence, rate: float) -> float:
    """The share of the attacks, by the texts that were fitted on and no others."""
    ordinary = _replayed(evidence.fitted, parameters)
    cuts = [threshold_for(ordinary, min(rate * times, 1)) for times in _NEARBY_RATES]
    attacks = np.array(scores(_replayed(evidence.attacks, parameters)))[:, None]
    return float(np.mean(attacks > np.maximum(cuts, least_threshold(parameters))))


def least_threshold(parameters: Parameters) -> float:
    """An alarm about a blocked label or a disguise must be likelier real than false."""
    is_strict = parameters.block or not parameters.swap_search
    return LEAST_THRESHOLD if parameters.repair_score and is_strict else 0.0


def _replayed(rows: Sequence[Scored], parameters: Parameters) -> list[Scored]:
    """Without a search, a text has the score of its reading."""

    def score(row: Scored) -> float:
        steps = row.step_scores
        return replay(steps, row.word_count, parameters) if parameters.swap_search else steps[0]

    return [replace(row, score=score(row)) if row.step_scores else row for row in rows]


def threshold_for(clean: Sequence[Scored], rate: float) -> float:
    """It holds for texts as they come and for one of each family, so no copies can loosen it."""
    return max(
        sorted(scores(rows))[min(conformal_rank(len(rows), rate), len(rows)) - 1] if rows else 0.0
        for rows in (passing(clean), one_of_each_family(clean))
    )


def one_of_each_family(clean: Sequence[Scored]) -> list[Scored]:
    return list({row.digest: row for row in passing(clean) if not row.is_near_copy}.values())


def distinct_passing(clean: Sequence[Scored]) -> int:
    return len({row.digest for row in passing(clean)})


def conformal_rank(count: int, rate: float) -> int:
    """Of the lowest score that a new text like these exceeds with probability at most `rate`."""
    return math.ceil((count + 1) * (1 - Fraction(str(rate))))


def f1_score(clean: Sequence[float], attacked: Sequence[float], threshold: float) -> float:
    caught = np.count_nonzero(np.asarray(attacked) > threshold)
    false_alarms = np.count_nonzero(np.asarray(clean) > threshold)
    return float(2 * caught / (caught + false_alarms + len(attacked)))


def best_f1_threshold(clean: Sequence[float], attacked: Sequence[float]) -> float:
    """Eq. 4. Of equally good thresholds it takes the highest, which raises fewest alarms."""
    candidates = np.unique([0.0, *clean, *attacked])[::-1]
    false_alarms, caught = (
        len(scores) - np.searchsorted(np.sort(scores), candidates, "right")
        for scores in (clean, attacked)
    )
    return float(candidates[np.argmax(caught / (caught + false_alarms + len(attacked)))])


def check_rate(rate: float) -> None:
    if not 0 < rate < 1:
        raise InputError(f"The false-alarm rate must be between 0 and 1, such as 0.05, not {rate}.")


def check_enough_texts(count: int, rate: float, are_let_through: bool = False) -> None:
    check_rate(rate)
    if count < (needed := fewest_texts(rate)):
        which = " that the classifier lets through" if are_let_through else ""
        raise InputError(
            f"{count} distinct clean texts{which} are too few for a false-alarm rate of {rate:g}. "
            f"It takes at least {needed}, which is {needed - count} more, and about "
            f"{comfortable_count(rate)} to be steady."
        )


def fewest_texts(rate: float) -> int:
    return math.ceil(1 / Fraction(str(rate))) - 1


def comfortable_count(rate: float) -> int:
    """Texts enough to expect ten false alarms among them."""
    return math.ceil(10 / Fraction(str(rate)))


def _figures(fit: Calibration, rate: float | None) -> dict[str, float]:
    evidence, threshold, blocks = fit.evidence, fit.threshold, bool(fit.block)
    clean = measures.detections(evidence.clean, fit, evidence.unchecked)
    originals, attacks = evidence.originals, evidence.attacks
    figures = {
        "target_false_alarm_rate": rate,
        "clean_texts": len(clean) or None,
        "clean_flagged": (alarms := measures.false_alarms(clean)["share"]),
        "pairs": len(attacks) or None,
        "attacks_caught": measures.caught(measures.detections(attacks, fit))["share"],
    }
    if attacks and not blocks:
        flagged = measures.false_alarms(measures.detections(originals, fit))
        figures["originals_flagged"] = flagged["share"]
        figures["f1"] = f1_score(scores(originals), scores(attacks), threshold)
    elif attacks and alarms is not None:
        leads = [row.lead or 0.0 for row in passing(evidence.clean)]
        cut = measures.lowered_cut(leads, max(rate or 0.0, alarms))
        lowered = measures.rate((row.lead or 0.0) > cut for row in attacks)
        figures["caught_by_lower_threshold"] = lowered["share"]
    return {name: value for name, value in figures.items() if value is not None}
