"""The exit thresholds of the search for swaps."""

from operator import itemgetter

from hypothesis import given
from hypothesis import strategies as st

from clozeguard.bundle import (
    Parameters,
)
from clozeguard.bundle.parameters import LogisticHead, SwapSearch
from clozeguard.guard.swaps import replay
from clozeguard.text.vocabulary import OwnWords
from clozeguard_export.calibration.thresholds import exit_thresholds_for

LOW, EVEN, SURE = LogisticHead({}, -9), LogisticHead({}, 0), LogisticHead({}, 9)


def test_without_a_gate_no_text_exits_before_the_masked_model():
    steps = [(0.0, *[at / 100] * 5) for at in range(90)]
    gated, ungated = (SwapSearch([], 0, [EVEN] * 5, each) for each in (True, False))
    assert exit_thresholds_for(ungated, 0.05, steps)[0] == 0
    assert exit_thresholds_for(gated, 0.05, steps)[0] > 0


SCORES = st.floats(0.001, 0.97)


@given(
    st.lists(st.tuples(*[SCORES] * 5), min_size=1, unique_by=tuple(map(itemgetter, range(4)))),
    st.floats(0.001, 0.5),
)
def test_the_exits_leave_room_for_the_alarms_that_are_allowed(scores, rate):
    steps, search = [(0.0, *own) for own in scores], SwapSearch([], 0, [EVEN] * 5)
    exits = exit_thresholds_for(search, rate, steps)
    parameters = Parameters(swap_search=search, exit_thresholds=exits, words=OwnWords())
    examined = sum(replay(own, 10, parameters) > 0 for own in steps)
    assert rate * len(steps) <= examined <= rate**0.8 * len(steps) + 2
