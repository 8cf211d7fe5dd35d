"""Whether a guard that blocks should also search for swapped words. Only fitting texts decide."""

from collections.abc import Sequence

from msgspec.structs import replace

from clozeguard.bundle import Evidence, Scored
from clozeguard.bundle.repair_score import LEAST_THRESHOLD
from clozeguard.calibrate.measures import caught, detections, false_alarms
from clozeguard.calibrate.thresholds import threshold_for, with_early_exits

# Past this share of the rate, a search for swaps would push disguises under the threshold.
_ROOM_FOR_SWAPS = 0.5


def leaves_room(reading: Sequence[Scored], rate: float) -> bool:
    """`reading` has the ordinary texts' scores with no search."""
    return bool(
        (false_alarms(detections(reading, LEAST_THRESHOLD))["share"] or 0) <= _ROOM_FOR_SWAPS * rate
    )


def adds_catches(reading: Sequence[Scored], search: Evidence, rate: float) -> bool:
    _, search = with_early_exits(search, rate)
    with_it = caught(detections(search.attacks, threshold_for(search.fitted, rate)))["share"]
    # An attack with no step scores was settled by the reading itself.
    read = [replace(row, score=(*row.step_scores, row.score)[0]) for row in search.attacks]
    threshold = max(threshold_for(reading, rate), LEAST_THRESHOLD)
    return bool(with_it > caught(detections(read, threshold))["share"])
