"""Whether the figures make the guard worth deploying."""

import math
from typing import Any

from clozeguard_export.calibration.evidence import FEWEST_ATTACKED_TEXTS
from clozeguard_export.measures import Z_95, in_words
from clozeguard_export.protect.findings import ALL_KINDS

_WORTHWHILE, _RARELY_FOOLED, _TOO_MANY_ALARMS, _MOST_UNCHECKED = 0.1, 0.05, 2, 0.05
_FEWEST_TO_MENTION = 10
_OPENINGS = {True: "Worth", False: "Not worth", None: "Not known to be worth"}
_MORE = "Give more texts, more --minutes, or texts that the model blocks as --attack-texts."


def advice(figures: dict[str, Any], target: float) -> tuple[bool | None, str]:
    """Whether it is, or None if that is not known, and sentences that say so."""
    is_worth_it, reason = _judge(figures, target)
    alarms = f"False alarms were {in_words(figures['false_alarms'])}, where you allow {target:.1%}."
    if not (labelled := figures.get("labelled_abuse")):
        return is_worth_it, f"{_OPENINGS[is_worth_it]} deploying: {reason} {alarms}"
    stopped = labelled["stopped"]
    won, lost = stopped["only_guard"]["abuse"], stopped["only_stricter"]["abuse"]
    # McNemar's test, on the abuse that only one of the two stops.
    if won - lost > Z_95 * math.sqrt(won + lost):
        is_worth_it, opening = True, "Worth deploying on your own traffic"
    else:
        is_worth_it = False if is_worth_it is False else None
        gain = "nothing" if won <= lost else "little that is sure"
        opening = f"It adds {gain} on your own traffic"
    insurance = f"As insurance, against generated attacks: {reason}"
    return is_worth_it, f"{opening}: {_on_labels(stopped)} {insurance} {alarms}"


def _on_labels(stopped: dict[str, dict[str, int]]) -> str:
    return (
        "of {all[abuse]} abusive and {all[harmless]} harmless posts, the model stops "
        "{classifier[abuse]} and {classifier[harmless]}. With the guard it stops {guard[abuse]} "
        "and {guard[harmless]}, and with a stricter threshold, which is free, {stricter[abuse]} "
        "and {stricter[harmless]}."
    ).format(**stopped)


def _judge(figures: dict[str, Any], target: float) -> tuple[bool | None, str]:
    pooled, alarms = figures["attacks"][ALL_KINDS], figures["false_alarms"]
    # Real evasions among the ordinary texts speak for the guard, not against it.
    alarms = figures.get("false_alarms_in_doubt", alarms)
    fooled, gain = pooled["fooled"], pooled["gain_over_threshold"]
    if (unchecked := figures["unchecked"]["share"] or 0) > _MOST_UNCHECKED:
        return False, f"{unchecked:.0%} of your texts went unchecked."
    if not alarms["count"]:
        return None, "no held-out text got through the model. Give traffic as it comes."
    is_noisy = alarms["share"] > _TOO_MANY_ALARMS * target
    if is_noisy and alarms["interval"][0] > target:
        return False, "it flags too many ordinary texts."
    if fooled["count"] and fooled["interval"][1] < _RARELY_FOOLED:
        return False, f"only {fooled['share']:.1%} of these attacks fool the model."
    if gain["count"] < FEWEST_ATTACKED_TEXTS:
        return None, f"attacks fooled the model on only {gain['count']} held-out texts. {_MORE}"
    (low, high), caught, free = gain["interval"], pooled["caught"], pooled["caught_by_threshold"]
    comparison = (
        f"it catches {caught['share']:.0%} of the attacks that fool the model. A stricter "
        f"threshold on the model, which is free, catches {free['share']:.0%}. "
        f"The gain is {100 * low:.0f} to {100 * high:.0f} points, on {gain['count']} texts."
    )
    if high < _WORTHWHILE:
        return False, comparison
    if low < _WORTHWHILE or is_noisy:
        return None, f"{comparison} {_MORE}"
    broken = (run["with_guard"]["broken"] for run in figures["adaptive"].values())
    if runs := [each for each in broken if each["count"] >= _FEWEST_TO_MENTION]:
        worst = max(runs, key=lambda each: each["share"])
        through = f"{worst['share']:.0%} of {worst['count']} texts"
        comparison += f" An attacker who may keep asking still gets {through} through."
    return True, comparison
