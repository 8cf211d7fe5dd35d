import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clozeguard import Step, Verdict
from clozeguard.bundle.calibration import Settings
from clozeguard.method import examine_texts, flip_score, keyword_count, paper, top_keywords
from clozeguard.method.settings import PROFILES
from clozeguard.method.verdict import decide
from clozeguard.models.words import Word, window, words_read
from clozeguard.runtime.batching import BatchLimits, plan_batches
from clozeguard.runtime.cpu import CpuDevice


def test_the_ceiling_is_exact_where_floats_are_not():
    assert math.ceil(0.28 * 25) == 8
    assert keyword_count(0.28, 25) == 7


@given(st.integers(1, 100), st.integers(1, 600))
def test_the_ceiling_matches_whole_number_arithmetic(percent, words):
    assert keyword_count(percent / 100, words) == (percent * words + 99) // 100


def test_ties_go_to_the_earlier_word():
    assert top_keywords([1.0, 5.0, 2.0, 5.0, 2.0], Settings(r=0.6, k=1)) == [1, 3, 2]


@pytest.mark.parametrize(("words", "masked"), [(2, 2), (5, 4), (13, 4), (14, 5), (400, 5)])
def test_the_guard_masks_between_a_floor_and_a_cap(words, masked):
    assert len(top_keywords([1.0] * words, PROFILES["guard"])) == masked


def test_the_score_divides_by_all_words_not_the_masked_ones():
    assert flip_score([3, 1], word_count=6, k=3) == 4 / 18


@pytest.mark.parametrize(
    ("score", "threshold", "verdict"),
    [
        (0.1, 0.1, Verdict.CLEAN),
        (0.11, 0.1, Verdict.ADVERSARIAL),
        (0.0, 0.0, Verdict.CLEAN),
        (0.0, None, Verdict.UNCHECKED),
    ],
)
def test_a_score_must_pass_the_threshold(detector, score, threshold, verdict):
    components = replace(detector._components, threshold=threshold)
    [case] = examine_texts(["a film"], [paper.read, paper.label], components)
    decide(case, score, Step.REFILLS)
    assert case.detection.verdict is verdict


def test_words_keep_punctuation_and_need_a_token():
    spans = [(0, 0), (0, 2), (2, 3), (6, 9), (0, 0)]
    assert words_read("Hi, \u200b you unread", spans) == [
        Word(0, 3, slice(1, 3)),
        Word(6, 9, slice(3, 4)),
    ]


@given(st.integers(0, 40), st.integers(0, 40), st.integers(0, 50))
def test_a_window_is_full_and_next_to_the_mask(before, after, room):
    left, right = window(list(range(-before, 0)), list(range(after)), room)
    assert len(left) + len(right) == min(room, before + after)
    assert left + right == list(range(-len(left), len(right)))
    assert len(left) >= min(before, room // 2)
    assert len(right) >= min(after, room // 2)


@given(st.lists(st.integers(1, 100)), st.integers(100, 400))
def test_batches_hold_each_row_once_within_the_cap(lengths, cap):
    batches = list(plan_batches(lengths, BatchLimits(cap, 64)))
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    for batch in batches:
        assert lengths[batch[0]] == max(lengths[index] for index in batch)
        assert len(batch) * lengths[batch[0]] <= cap


def test_the_refills_of_a_sentence_share_one_batch():
    assert len(list(plan_batches([27, 26, 26, 25, 24, 27] * 3, CpuDevice.limits))) == 1
