"""Pricing a change to a long text from the keys and values that its label left."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clozeguard import Detector
from clozeguard.bundle import Bundle
from clozeguard.guard import lanes
from clozeguard.guard.case import Case
from clozeguard.guard.driver import examine_texts, groups_of
from clozeguard.guard.label import label
from clozeguard.models import Victim, victim
from clozeguard.models.patches import patch_for
from clozeguard.runtime import CpuDevice, GraphSet
from helpers import ORDINARY
from serving import ready

# Each word is one token, so that a swap moves no other.
TEXT = "the film was good and the room was a film and " * 4 + "the film was good"
IDS = st.lists(st.integers(5, 12), max_size=40).map(lambda inner: (1, *inner, 2))


@pytest.fixture(autouse=True)
def short_texts_are_cached(monkeypatch):
    monkeypatch.setattr(victim, "_FEWEST_CACHED_TOKENS", 30)


@pytest.fixture(params=[("label", True), ("states", True), ("label", False), ("states", False)])
def classifier(request, tiny):
    role, exact = request.param
    with closing(GraphSet(CpuDevice())) as graphs:
        yield Victim(Bundle.open(tiny), graphs, role, exact=exact, caches=True)


@given(IDS, IDS)
def test_each_token_of_a_variant_is_either_run_or_kept(text, variant):
    patch = patch_for(text, variant)
    assert sorted([*patch.ids, *np.compress(patch.kept, text)]) == sorted(variant)
    positions = np.add(patch.skipped, range(len(patch.ids)))
    assert (positions[0], positions[-1]) == (0, len(text) - 1)
    assert (np.diff(positions) >= 0).all()


def test_only_a_change_its_neighbours_and_the_ends_are_run():
    text = tuple(range(100))
    patch = patch_for(text, (*text[:50], 500, 501, *text[51:]))
    assert patch.ids == [0, *range(44, 50), 500, 501, *range(51, 57), 99]


@pytest.mark.parametrize("at", [1, 20, 40])
def test_tokens_that_are_run_again_unchanged_give_the_texts_own_logits(classifier, monkeypatch, at):
    [answer] = classifier.answer([reading := classifier.read(TEXT)])
    patch = patch_for(reading.ids, (*reading.ids[:at], -1, *reading.ids[at + 1 :]))
    same = patch._replace(ids=[reading.ids[at] if each < 0 else each for each in patch.ids])
    monkeypatch.setattr(victim, "patch_for", lambda *_: same)
    assert classifier.estimate(reading, answer, [TEXT])[0] == pytest.approx(answer.logits, abs=0.05)
    misplaced = same._replace(skipped=[0, *(each + 3 for each in same.skipped[1:-1]), 0])
    monkeypatch.setattr(victim, "patch_for", lambda *_: misplaced)
    assert classifier.estimate(reading, answer, [TEXT])[0] != pytest.approx(answer.logits, abs=0.05)


def test_a_change_to_most_of_a_text_is_run_whole(classifier):
    [answer] = classifier.answer([reading := classifier.read(TEXT)])
    variants = [TEXT.replace("the", "a")]
    assert np.array_equal(
        classifier.estimate(reading, answer, variants), classifier.classify(variants)
    )


def test_keeping_a_cache_changes_no_logit_and_short_texts_keep_none(classifier):
    readings = [classifier.read(text) for text in ("a film", TEXT, "the room")]
    kept = classifier.answer(readings)
    classifier.caches = False
    assert [each.cache is None for each in kept] == [True, False, True]
    for one, other in zip(kept, classifier.answer(readings), strict=True):
        assert (one.logits == other.logits).all()


def test_a_variant_that_may_flip_is_run_whole_and_no_other(guard, batches):
    seen = []

    def screen(case):
        yield from label(case)
        variants = [case.encoded.replacing([(word, "zany")]) for word in case.encoded.words]
        screened = yield from case.screen(variants)
        for variant, logits in zip(variants, screened, strict=True):
            whole = case.classifier.prepare(variant) in case.logits
            seen.append((whole, case.margin(logits) / case.margin(case.own_logits)))

    texts = (" ".join(ORDINARY[at : at + 8]) for at in range(12))
    list(examine_texts(texts, guard._components, screen))
    assert {whole for whole, _ in seen} == {True, False}
    assert all(whole for whole, left in seen if left < 2 / 3)


@pytest.mark.lengthy
def test_a_long_text_has_more_than_three_words_examined(guarded, monkeypatch):
    monkeypatch.setattr("clozeguard.guard.planted._WORDS_A_SUSPECT", 15)
    monkeypatch.setattr("clozeguard.guard.swaps._SURE", 2)
    guard = Detector.load(guarded)
    texts = [" ".join(ORDINARY[at : at + 8]) for at in range(40)]
    found = guard.detect_many(texts)
    assert 3 < max(len(each.keywords) for each in found) <= 9
    assert found == [guard.detect(text) for text in texts]


def test_the_service_prices_changes_too_and_begins_few_long_texts_at_once(guarded, monkeypatch):
    texts = [" ".join(ORDINARY[at : at + 8]) for at in range(24)]
    expected = [each.score for each in Detector.load(guarded).detect_many(texts)]
    held, batch = [], lanes.next_batch

    def counting(jobs, tokens):
        held.append(sum(job.case.holds_cache for job in jobs))
        return batch(jobs, tokens)

    monkeypatch.setattr(lanes, "next_batch", counting)
    monkeypatch.setattr(CpuDevice, "limits", CpuDevice.limits._replace(tokens=64))
    with ready(guarded, max_wait_ms=0, auto_truncate=True) as client:
        found = client.post("/detect", json={"inputs": texts}).json()
    assert [each["score"] for each in found] == expected
    assert 0 < max(held) <= 8


def test_few_long_texts_hold_their_caches_at_once(guard):
    groups = groups_of(Case("word " * 300, guard._components) for _ in range(16))
    assert max(map(len, groups)) == 3
