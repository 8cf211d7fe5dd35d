"""How some traffic differs from that which a guard was calibrated on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clozeguard import Detection
from clozeguard.bundle import Calibration
from clozeguard.calibrate import measures
from clozeguard.language_tally import UNCLEAR
from clozeguard.models.taught import Taught

# A rate has drifted if it is surely this many times the allowed one, and a share if it is surely
# this much higher than it was.
_MUCH_MORE, _MORE_UNREAD = 1.5, 0.03
_FEWEST_USES, _MOST_LISTED = 3, 10


class Measure(NamedTuple):
    has_drifted: bool
    sentence: str


def measure_drift(
    fit: Calibration, taught: Taught, examined: Sequence[tuple[str, Detection]]
) -> Iterator[Measure]:
    found = [each for _, each in examined]
    alarms, allowed = measures.false_alarms(found), fit.false_alarm_rate or 0
    is_higher = bool(alarms["count"]) and alarms["interval"][0] > _MUCH_MORE * allowed
    yield Measure(
        is_higher, f"Flagged: {measures.in_words(alarms)}, where it was set for {allowed:.1%}."
    )
    yield _languages(fit, found)
    known = {*fit.evidence.flagged_words, *taught.meanings}
    uses = Counter(
        key for text, each in dict(examined).items() for key in measures.disguised_words(text, each)
    )
    new = [(key, count) for key, count in uses.most_common() if key not in known]
    listed = ", ".join(f'"{key}" {count}' for key, count in new[:_MOST_LISTED])
    yield Measure(
        bool(new) and new[0][1] >= _FEWEST_USES, f"New disguised words: {listed or 'none'}."
    )


def _languages(fit: Calibration, found: Sequence[Detection]) -> Measure:
    share = measures.rate(each.unread_language for each in found)
    clean = fit.evidence.clean
    before = sum(row.language not in (None, *fit.languages) for row in clean) / max(len(clean), 1)
    unread = Counter(each.language or UNCLEAR for each in found if each.unread_language)
    listed = ", ".join(f"{name} {count}" for name, count in unread.most_common(_MOST_LISTED))
    return Measure(
        share["interval"][0] > before + _MORE_UNREAD,
        f"In languages that it does not read: {measures.in_words(share)}, and at calibration "
        f"{before:.1%}." + f" They are: {listed}." * bool(listed),
    )
