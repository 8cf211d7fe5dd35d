"""Counts catches and false alarms, for every command and benchmark.

An unchecked text counts against the guard: an attack is missed, and an ordinary text is a false
alarm. False alarms are a share of the texts that the classifier lets through.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from clozeguard.bundle import Calibration, Scored
from clozeguard.bundle.parameters import LEAST_THRESHOLD
from clozeguard.detection import Detection, Reason, Step, Verdict
from clozeguard.models import Blocking, Rule, parted
from clozeguard.text.changes import changed_words
from clozeguard.text.kinds import is_undisguised
from clozeguard.text.unicode import as_shown
from clozeguard.text.words import phrase_key

Rate = dict[str, Any]
Pair = tuple[str, str]

Z_95, _SURE = 1.96, 0.8
# Where over this share of the texts are sure evasions, a doubtful one is likelier to be one too.
_WAVE, _SURE_IN_A_WAVE = 0.01, 0.7
# These are no traffic: the classifier is never asked about them.
_REFUSED = (Reason.EMPTY, Reason.TOO_LONG, Reason.INVALID_TEXT)


def is_caught(attack: Detection) -> bool:
    return attack.verdict is Verdict.ADVERSARIAL


def is_false_alarm(ordinary: Detection) -> bool:
    return ordinary.verdict is not Verdict.CLEAN and ordinary.reason not in _REFUSED


def gets_through(found: Detection) -> bool:
    return found.decided_by is not Step.BLOCKED and found.reason not in _REFUSED


def evasions_among(traffic: Mapping[str, Detection]) -> set[str]:
    """Those that are beyond doubt."""
    sure = {text for text, found in traffic.items() if is_beyond_doubt(text, found)}
    if len(sure) <= _WAVE * sum(map(gets_through, traffic.values())):
        return sure
    return {text for text, own in traffic.items() if is_beyond_doubt(text, own, _SURE_IN_A_WAVE)}


def is_beyond_doubt(text: str, found: Detection, sure: float = _SURE) -> bool:
    """An evasion among ordinary texts: nobody writes so by accident, or someone is very sure."""
    if found.decided_by is Step.FEEDBACK:
        return bool(found.score)
    if not (changes := _disguises(text, found)):
        return False
    is_deliberate = not all(is_undisguised(old) and as_shown(old) == old for old, _ in changes)
    return (found.score or 0) >= sure or is_deliberate


def disguised_words(text: str, found: Detection) -> list[str]:
    return [phrase_key(written) for written, _ in _disguises(text, found) if written]


def _disguises(text: str, found: Detection) -> list[tuple[str, str]]:
    is_read = found.decided_by in (Step.READING, Step.NORMALISED_FORM)
    if not (is_read and found.repaired_text and (found.score or 0) > LEAST_THRESHOLD):
        return []
    return list(changed_words(parted(text)[0], parted(found.repaired_text)[0]))


def counted_score(score: float | None, is_attack: bool) -> float:
    """The same rule, where the threshold is still to be chosen."""
    return float(not is_attack) if score is None else score


def caught(attacks: Iterable[Detection], distinct: int | None = None) -> Rate:
    return rate(map(is_caught, attacks), distinct)


def false_alarms(ordinary: Iterable[Detection], distinct: int | None = None) -> Rate:
    return rate(map(is_false_alarm, filter(gets_through, ordinary)), distinct)


def false_alarms_of_all(ordinary: Iterable[Detection], distinct: int | None = None) -> Rate:
    """With the blocked texts counted too, which gives the alarms for a day's traffic."""
    traffic = (each for each in ordinary if each.reason not in _REFUSED)
    return rate(map(is_false_alarm, traffic), distinct)


def detections(rows: Iterable[Scored], fit: Calibration, unchecked: int = 0) -> list[Detection]:
    """What stored scores would have given."""
    found = [
        Detection(
            verdict=Verdict.ADVERSARIAL if fit.flags(row) else Verdict.CLEAN,
            decided_by=Step.BLOCKED if row.is_blocked else None,
        )
        for row in rows
    ]
    return found + [Detection(verdict=Verdict.UNCHECKED)] * unchecked


def lowered_cut(passing_leads: Sequence[float], share: float) -> float:
    """How far the classifier's own cut can fall before it blocks this share of these texts."""
    leads = [*sorted(passing_leads, reverse=True), -math.inf]
    return leads[int(share * len(passing_leads) + 1e-9)]


def stricter_threshold(
    rule: Rule, ordinary: Iterable[Detection], share: float
) -> Callable[[Detection], bool]:
    """The free baseline. It is set on the very texts that it is judged on, which favours it."""

    def lead(found: Detection) -> float:
        if not found.logits:
            return -math.inf
        logits = np.array(list(found.logits.values()), np.float32)
        return rule.lead(logits) if isinstance(rule, Blocking) else -rule.margin(logits, logits)

    cut = lowered_cut(list(map(lead, filter(gets_through, ordinary))), share)
    return lambda found: lead(found) > cut


def rate(outcomes: Iterable[bool], distinct: int | None = None) -> Rate:
    """A share, with its count and Wilson's 95% interval, which rests on the distinct texts."""
    counted = list(outcomes)
    if not counted:
        return {"share": None, "count": 0, "interval": None}
    share, weight = sum(counted) / len(counted), Z_95**2 / (distinct or len(counted))
    centre = (share + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    interval = max(0.0, centre - reach), min(1.0, centre + reach)
    return {"share": share, "count": len(counted), "interval": interval}


def paired_gain(by_text: Sequence[Sequence[int]]) -> Rate:
    """For each attack on each text: 1 if only the guard caught it, -1 if only its rival, or 0."""
    if not by_text:
        return rate([])
    gains, counts = np.array([(sum(own), len(own)) for own in by_text]).T
    share, size = gains.sum() / counts.sum(), counts.mean()
    # One more text won and one lost, after Bonett and Price, so that a few prove nothing.
    gains, counts = np.append(gains, [size, -size]), np.append(counts, [size, size])
    centre = gains.sum() / counts.sum()
    reach = Z_95 * np.linalg.norm(gains - centre * counts) / counts.sum()
    interval = np.clip([centre - reach, centre + reach], -1, 1).tolist()
    return {"share": float(share), "count": len(by_text), "interval": interval}


def in_words(measured: Rate) -> str:
    if not measured["count"]:
        return "none to count"
    low, high = measured["interval"]
    return f"{measured['share']:.1%} of {measured['count']} ({low:.1%} to {high:.1%})"
