from hypothesis import given
from hypothesis import strategies as st

from clozeguard.runtime.batching import BatchLimits, plan_batches
from clozeguard.runtime.cpu import CpuDevice


@given(st.lists(st.integers(1, 100)), st.integers(100, 400))
def test_batches_hold_each_row_once_within_the_cap(lengths, cap):
    batches = list(plan_batches(lengths, BatchLimits(cap, 64)))
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    for batch in batches:
        assert lengths[batch[0]] == max(lengths[index] for index in batch)
        assert len(batch) * lengths[batch[0]] <= cap


def test_the_refills_of_a_sentence_share_one_batch():
    assert len(list(plan_batches([27, 26, 26, 25, 24, 27] * 3, CpuDevice.limits))) == 1
