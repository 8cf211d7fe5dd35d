"""Catches against false alarms, as points for the report to draw."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clozeguard import Detection
from clozeguard.models import Rule
from clozeguard_export import measures

_STEPS = 50


def curves(
    rule: Rule, ordinary: Sequence[Detection], attacks: Sequence[Detection], most_alarms: float
) -> dict[str, Any] | None:
    """For each share of false alarms up to the most, the share of the attacks that is caught."""
    passing = list(filter(measures.gets_through, ordinary))
    if not (passing and attacks):
        return None
    scores = [measures.counted_score(each.score, False) for each in passing]

    def guard(share: float) -> Callable[[Detection], bool]:
        cut = max(measures.lowered_cut(scores, share), 0)
        return lambda found: measures.counted_score(found.score, True) > cut

    shares = np.linspace(0, min(most_alarms, 1), _STEPS + 1).tolist()
    flags = {
        "guard": map(guard, shares),
        "stricter": (measures.stricter_threshold(rule, passing, share) for share in shares),
    }
    caught = {
        name: [sum(map(is_caught, attacks)) / len(attacks) for is_caught in own]
        for name, own in flags.items()
    }
    return {"false_alarms": shares, **caught}
