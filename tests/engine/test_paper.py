"""MLMD and GradMLMD."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clozeguard import Detector, Queries, Verdict
from clozeguard.paper import flip_score, keyword_count, top_keywords
from helpers import LABELS, ORDINARY, SENTENCES


def test_the_ceiling_is_exact_where_floats_are_not():
    assert math.ceil(0.28 * 25) == 8
    assert keyword_count(0.28, 25) == 7


@given(st.integers(1, 100), st.integers(1, 600))
def test_the_ceiling_matches_whole_number_arithmetic(percent, words):
    assert keyword_count(percent / 100, words) == (percent * words + 99) // 100


def test_ties_go_to_the_earlier_word():
    assert top_keywords([1.0, 5.0, 2.0, 5.0, 2.0], 0.6) == [1, 3, 2]


def test_the_score_divides_by_all_words_not_the_masked_ones():
    assert flip_score([3, 1], word_count=6, k=3) == 4 / 18


def test_a_detection_explains_its_own_score(detector):
    found = detector.detect_many(SENTENCES)
    for text, detection in zip(SENTENCES, found, strict=True):
        words = len(text.split())
        importances = [keyword.importance for keyword in detection.keywords]
        assert importances == sorted(importances, reverse=True)
        assert len(importances) == math.ceil(3 * words / 10)
        assert detection.label in LABELS
        labels = [label for keyword in detection.keywords for label in keyword.refill_labels]
        assert detection.score == sum(label != detection.label for label in labels) / (words * 3)
        assert (detection.verdict == "adversarial") == (detection.score > 0.1)
        assert json.loads(json.dumps(detection.to_dict()))["verdict"] == detection.verdict
    assert {detection.verdict for detection in found} == {Verdict.CLEAN, Verdict.ADVERSARIAL}


def test_each_stage_is_one_batch_and_queries_count_its_rows(detector, batches):
    queries = detector.detect(SENTENCES[1]).queries
    assert [len(rows) for rows in batches] == [1, 4, queries.victim]
    assert queries == Queries(victim=queries.victim, mlm=4, gradient=1)


def test_mlmd_masks_every_word_in_order_without_a_gradient(tiny, batches):
    detection = Detector.load(tiny, "mlmd").detect(SENTENCES[0])
    assert [keyword.word for keyword in detection.keywords] == SENTENCES[0].split()
    assert detection.queries == Queries(victim=1 + len(batches[-1]), mlm=6, gradient=0)


def test_no_row_is_sent_twice(tiny, batches):
    # With the whole vocabulary, the word itself is a refill, and many refills read alike.
    k = json.loads((tiny / "manifest.json").read_text())["mlm"]["vocabulary_size"]
    detector = Detector.load(tiny, "gradmlmd", k=k)
    batches.clear()
    first, second = detector.detect_many(["a", "a"])
    rows = [row for batch in batches for row in batch]
    assert "a" in first.keywords[0].refills
    assert len(rows) == len(set(rows)) == 2 + first.queries.victim
    assert first.queries.victim < k
    assert first == second


@pytest.mark.lengthy
def test_without_exact_gradmlmd_skips_refills_only_where_the_first_leave_a_text_unmoved(
    tiny, monkeypatch
):
    monkeypatch.setattr("clozeguard.paper._STEADY_MARGIN", 0.1)
    texts = [" ".join(ORDINARY[at : at + 2]) for at in range(60)]
    exact, quick, strict = (
        Detector.load(tiny, "gradmlmd", threshold=cut, exact=each).detect_many(texts)
        for cut, each in ((0.1, True), (0.1, False), (0.0, False))
    )
    skipped = [own for own, full in zip(quick, exact, strict=True) if own != full]
    assert 0 < len(skipped) < len(texts)
    assert {(own.score, len(own.keywords[0].refills)) for own in skipped} == {(0, 2)}
    assert [own.queries for own in strict] == [own.queries for own in exact]
