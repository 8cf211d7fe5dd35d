"""The search for swapped words, which examines one suspect at a time."""

import pytest
from msgspec.structs import replace

from clozeguard import Detector, Queries
from clozeguard.bundle import (
    Bundle,
    load_calibration,
    save_calibration,
)
from clozeguard.bundle.parameters import LogisticHead
from clozeguard.bundle.thesaurus import read_thesaurus
from clozeguard.profiles import PROFILES
from helpers import ORDINARY, set_threshold, stored_search

LOW, EVEN, SURE = LogisticHead({}, -9), LogisticHead({}, 0), LogisticHead({}, 9)
TEXT = "the film was good and the room was cold"


@pytest.fixture
def guard_with(own_bundle, guarded):
    def load(*heads):
        parts = replace(stored_search(guarded), heads=list(heads))
        set_threshold(own_bundle, "guard", 0.4, parts, [0.1] * (len(heads) - 1))
        return Detector.load(own_bundle)

    return load


@pytest.mark.parametrize(
    ("heads", "suspects", "verdict"),
    [
        ((LOW, SURE, SURE, SURE, SURE), 0, "clean"),
        ((SURE, LOW, SURE, SURE, SURE), 0, "clean"),
        ((SURE, SURE, LOW, SURE, SURE), 1, "clean"),
        ((EVEN, EVEN, EVEN, LOW, SURE), 2, "clean"),
        ((EVEN, EVEN, SURE, LOW, LOW), 1, "adversarial"),
        ((EVEN, EVEN, EVEN, EVEN, EVEN), 3, "adversarial"),
    ],
)
def test_it_stops_as_soon_as_the_verdict_is_settled(guard_with, heads, suspects, verdict):
    found = guard_with(*heads).detect(TEXT)
    assert (found.verdict, len(found.keywords), found.queries.mlm) == (verdict, suspects, suspects)
    assert found.queries.victim <= 1 + 2 * suspects
    assert (found.decided_by == "gate") == (found.queries == Queries(victim=1)) == (suspects == 0)


def test_a_swap_is_undone_with_a_synonym_inside_its_punctuation(guard_with, own_bundle, batches):
    bundle = Bundle.open(own_bundle)
    found = guard_with(*[EVEN] * 5).detect("(Movie), picture! flick")
    thesaurus = read_thesaurus(bundle)
    assert "film" in thesaurus.synonyms("movie")
    [keyword] = (each for each in found.keywords if each.word == "(Movie),")
    assert keyword.refills[0] in map(str.capitalize, thesaurus.synonyms("movie"))
    undone = bundle.tokenizer("victim.tokenizer.json").encode(
        f"({keyword.refills[0]}), picture! flick"
    )
    assert any(tuple(undone.ids) in batch for batch in batches)


def test_with_a_block_a_swap_is_flagged_only_if_undoing_it_gets_the_text_blocked(
    guarded, own_bundle
):
    fit = load_calibration(Bundle.open(guarded), PROFILES["guard"])
    search = replace(fit.swap_search, heads=[SURE] * 5)
    fit = replace(fit, swap_search=search, block=["spam"], threshold=0.999, exit_thresholds=[])
    save_calibration(Bundle.open(own_bundle), fit)
    found = Detector.load(own_bundle).detect_many(ORDINARY[:80])
    passing = [each for each in found if each.label != "spam"]
    flagged = [each.verdict == "adversarial" for each in passing]
    assert flagged == [any(word.flips for word in each.keywords) for each in passing]
    assert set(flagged) == {True, False}
