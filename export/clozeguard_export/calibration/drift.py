"""How some traffic differs from that which a guard was calibrated on."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from clozeguard import Detection, Reason
from clozeguard.bundle import Calibration
from clozeguard.detection import UNCLEAR
from clozeguard.guard.lessons import Lessons
from clozeguard.text.fingerprints import digest
from clozeguard_export import measures

# A rate has drifted if it is surely this many times the allowed one, and a share if it is surely
# this much higher than it was.
_MUCH_MORE, _MORE_UNREAD = 1.5, 0.03
_FEWEST_USES, _BY_CHANCE, _MOST_LISTED = 3, 0.01, 10


class Measure(NamedTuple):
    has_drifted: bool | None
    """None where that could not be found out."""
    sentence: str


def measure_drift(
    fit: Calibration, taught: Lessons, examined: Sequence[tuple[str, Detection]]
) -> Iterator[Measure]:
    found = [each for _, each in examined if each.reason is not Reason.MODEL_ERROR]
    if failed := len(examined) - len(found):
        yield Measure(None, f"The classifier failed on {failed} of {len(examined)} texts.")
    if not found:
        return
    alarms, allowed = measures.false_alarms(found), fit.false_alarm_rate or 0
    is_higher = bool(alarms["count"]) and alarms["interval"][0] > _MUCH_MORE * allowed
    yield Measure(
        is_higher, f"Flagged: {measures.in_words(alarms)}, where it was set for {allowed:.1%}."
    )
    yield _languages(fit, found)
    yield _new_words(fit, taught, dict(examined))


def _new_words(fit: Calibration, taught: Lessons, examined: Mapping[str, Detection]) -> Measure:
    """Given enough texts, some word that calibration happened to miss is in any number of them."""
    uses = Counter(key for each in examined.items() for key in set(measures.disguised_words(*each)))
    known = set(fit.evidence.flagged_words)
    new = [
        (key, count)
        for key, count in uses.most_common()
        if digest(key) not in known and not taught.knows(key)
    ]
    # The chance that a use falls among these texts, and not among calibration's.
    here = len(examined) / (len(examined) + len({row.digest for row in fit.evidence.clean}))
    most = new[0][1] if new else 0
    has_drifted = most >= _FEWEST_USES and len(uses) * here**most < _BY_CHANCE
    listed = ", ".join(f'"{key}" {count}' for key, count in new[:_MOST_LISTED])
    return Measure(has_drifted, f"New disguised words: {listed or 'none'}.")


def _languages(fit: Calibration, found: Sequence[Detection]) -> Measure:
    others = [each.unread_language or each.language not in (None, *fit.languages) for each in found]
    share = measures.rate(others)
    clean = fit.evidence.clean
    before = sum(row.language not in (None, *fit.languages) for row in clean) / max(len(clean), 1)
    unread = Counter(each.language or UNCLEAR for each in compress(found, others))
    listed = ", ".join(f"{name} {count}" for name, count in unread.most_common(_MOST_LISTED))
    return Measure(
        share["interval"][0] > before + _MORE_UNREAD,
        f"In languages that it was not set up for: {measures.in_words(share)}, "
        f"and at calibration {before:.1%}." + f" They are: {listed}." * bool(listed),
    )
