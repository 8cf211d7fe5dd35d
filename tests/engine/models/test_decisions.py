import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clozeguard import InputError
from clozeguard.bundle import Bundle
from clozeguard.models.decisions import Blocking, Sigmoid, Softmax, rule_for
from toy_filter import LABELS

LOGITS = st.lists(st.floats(-9, 9, width=32), min_size=3, max_size=3).map(np.float32)


@pytest.mark.parametrize("head", [Softmax(list("abc")), Sigmoid(list("abc"), [0.5, 0.1, 0.9])])
@given(own=LOGITS, other=LOGITS)
def test_with_labels_to_block_a_flip_is_a_change_in_whether_any_applies(head, own, other):
    rule = Blocking(head, ["a", "c"])
    before, after = (bool({"a", "c"} & set(head.labels(each))) for each in (own, other))
    assert rule.flips(own, other) == (before != after)
    assert rule.margin(own, other) == 0 or (rule.margin(own, other) < 0) == (before != after)


@pytest.mark.parametrize(
    ("block", "cause"), [(["Spam"], "Choose from: ham"), (["ham", "spam", "abuse"], "every label")]
)
def test_labels_that_cannot_be_blocked_are_refused(tiny, block, cause):
    with pytest.raises(InputError, match=cause):
        rule_for(Bundle.open(tiny).manifest.victim, block)


@pytest.mark.parametrize("blocked", LABELS)
def test_a_tie_counts_as_its_label_went(blocked):
    rule, tie = Blocking(Softmax(LABELS), [blocked]), np.zeros(2, np.float32)
    assert (rule.lead(tie) >= 0) == rule.blocks(tie) == (blocked == "ham")
