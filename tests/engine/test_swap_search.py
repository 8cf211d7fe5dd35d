"""The guard that examines one suspect at a time, and `exact=False`."""

import shutil
from contextlib import closing
from operator import itemgetter

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from clozeguard import Detector, Queries
from clozeguard.bundle import (
    MANIFEST,
    Bundle,
    OwnWords,
    Parameters,
    load_calibration,
    save_calibration,
    write_record,
)
from clozeguard.bundle.guard_parts import LogisticHead
from clozeguard.bundle.swap_search import SwapSearch
from clozeguard.bundle.thesaurus import read_thesaurus
from clozeguard.fingerprints import digest
from clozeguard.method import PROFILES
from clozeguard.method.guard.early_exit import exit_thresholds_for, replay
from clozeguard.models.masked_model import Choice, MaskedModel
from clozeguard.readers.records import read_texts
from clozeguard.runtime.cpu import CpuDevice
from clozeguard.runtime.graph import GraphSet
from helpers import ORDINARY, clozeguard, guard_parts, set_threshold, write_jsonl

LOW, EVEN, SURE = LogisticHead({}, -9), LogisticHead({}, 0), LogisticHead({}, 9)
TEXT = "the film was good and the room was cold"


@pytest.fixture
def guard_with(own_bundle, guarded):
    def load(*heads):
        parts = replace(guard_parts(guarded), heads=list(heads))
        set_threshold(own_bundle, "guard", 0.4, parts, [0.1] * (len(heads) - 1))
        return Detector.load(own_bundle)

    return load


@pytest.mark.parametrize(
    ("heads", "suspects", "verdict"),
    [
        ((LOW, SURE, SURE, SURE), 0, "clean"),
        ((SURE, LOW, SURE, SURE), 1, "clean"),
        ((EVEN, SURE, LOW, LOW), 1, "adversarial"),
        ((EVEN, EVEN, LOW, SURE), 2, "clean"),
        ((EVEN, EVEN, EVEN, EVEN), 3, "adversarial"),
        ((LOW, SURE, SURE, SURE, SURE), 0, "clean"),
        ((SURE, LOW, SURE, SURE, SURE), 0, "clean"),
        ((SURE, SURE, LOW, SURE, SURE), 1, "clean"),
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
    found = guard_with(EVEN, EVEN, EVEN, EVEN).detect("(Movie), picture! flick")
    thesaurus = read_thesaurus(bundle)
    assert "film" in thesaurus.synonyms("movie")
    [keyword] = (each for each in found.keywords if each.word == "(Movie),")
    assert keyword.refills[0] in map(str.capitalize, thesaurus.synonyms("movie"))
    undone = bundle.tokenizer("victim.tokenizer.json").encode(
        f"({keyword.refills[0]}), picture! flick"
    )
    assert any(tuple(undone.ids) in batch for batch in batches)


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-4), ("fp16", 0.02), ("int8", 0.1)])
def test_the_chosen_synonym_is_pytorchs(bundles, mlm_folder, precision, error):
    words = ("film", "good", "room", "the", "was")
    with closing(GraphSet(CpuDevice())) as graphs:
        masked_model = MaskedModel(Bundle.open(bundles[precision]), graphs, k=1, to_choose=True)
        cloze = masked_model.mask("the zany ", "", "film")
        chosen, none = masked_model.choose([Choice(cloze, words), Choice(cloze, ())])
    tokenizer = transformers.AutoTokenizer.from_pretrained(mlm_folder)
    ids = [tokenizer(f" {word}", add_special_tokens=False).input_ids[0] for word in words]
    with torch.no_grad():
        mlm = transformers.AutoModelForMaskedLM.from_pretrained(mlm_folder)
        log_probs = mlm(torch.tensor([cloze.ids])).logits[0, cloze.mask_position].log_softmax(-1)
    assert (chosen.word, none.word) == (words[log_probs[ids].argmax()], None)
    assert chosen.surprisal == pytest.approx(-log_probs[ids].max().item(), abs=error)
    assert none.filling.surprisal == pytest.approx(-log_probs[ids[0]].item(), abs=error)


def test_a_lower_rate_costs_less_and_gives_the_scores_that_were_replayed(
    guarded, guard, guard_files, tmp_path
):
    bundle, clean = shutil.copytree(guarded, tmp_path / "b"), read_texts(guard_files["--clean"])
    assert clozeguard("calibrate", "--bundle", bundle, "--fpr", 0.02).code == 0
    loose, strict = guard.detect_many(clean), Detector.load(bundle).detect_many(clean)
    assert 2 * sum(each.queries.mlm for each in strict) < sum(each.queries.mlm for each in loose)
    stored = load_calibration(Bundle.open(bundle), PROFILES["guard"]).evidence.clean
    scores = {digest(text): each.score for text, each in zip(clean, strict, strict=True)}
    assert scores == {row.digest: row.score for row in stored}


def test_without_a_gate_no_text_exits_before_the_masked_model():
    steps = [(0.0, *[at / 100] * 5) for at in range(90)]
    gated, ungated = (SwapSearch([], 0, [EVEN] * 5, each) for each in (True, False))
    assert exit_thresholds_for(ungated, 0.05, steps)[0] == 0
    assert exit_thresholds_for(gated, 0.05, steps)[0] > 0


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


SCORES = st.floats(0.001, 0.97)


@given(
    st.lists(st.tuples(*[SCORES] * 5), min_size=1, unique_by=tuple(map(itemgetter, range(4)))),
    st.floats(0.001, 0.5),
    st.sampled_from([4, 5]),
)
def test_the_exits_leave_room_for_the_alarms_that_are_allowed(scores, rate, heads):
    steps, search = [(0.0, *own[:heads]) for own in scores], SwapSearch([], 0, [EVEN] * heads)
    exits = exit_thresholds_for(search, rate, steps)
    parameters = Parameters(swap_search=search, exit_thresholds=exits, words=OwnWords())
    examined = sum(replay(own, 10, parameters) > 0 for own in steps)
    assert rate * len(steps) <= examined <= rate**0.8 * len(steps) + 2


def with_rounding_error(source, folder, error):
    manifest = Bundle.open(copy := shutil.copytree(source, folder / "bundle")).manifest
    victim = replace(manifest.victim, rounding_error=error)
    write_record(copy / MANIFEST, replace(manifest, victim=victim))
    return copy


@pytest.mark.parametrize("profile", ["guard", "mlmd"])
def test_without_exact_only_a_narrow_margin_takes_the_second_pass(guarded, profile, tmp_path):
    bundle = with_rounding_error(guarded, tmp_path, 0.5 / 6)
    exact, rough = (Detector.load(bundle, profile, exact=each) for each in (True, False))
    kinds = set()
    for before, after in zip(
        *(each.detect_many(ORDINARY[:60]) for each in (exact, rough)), strict=True
    ):
        second, first = sorted(after.logits.values())[-2:]
        kinds.add(is_exact := after.logits == before.logits)
        assert after.label == before.label
        assert is_exact or first - second > 0.5
    assert kinds == {True, False}


def test_the_error_measured_at_export_keeps_every_label_of_other_texts(guarded):
    exact, rough = (
        Detector.load(guarded, exact=each).detect_many(ORDINARY) for each in (True, False)
    )
    assert [each.label for each in rough] == [each.label for each in exact]
    rounded = [one.logits != other.logits for one, other in zip(exact, rough, strict=True)]
    assert sum(rounded) > len(ORDINARY) / 2


def test_a_bundle_with_no_measured_error_keeps_its_wide_band(guarded, tmp_path):
    bundle = with_rounding_error(guarded, tmp_path, None)
    exact, rough = (Detector.load(bundle, exact=each).detect(TEXT) for each in (True, False))
    assert max(exact.logits.values()) - min(exact.logits.values()) < 1.4
    assert rough.logits == exact.logits


def test_a_scan_is_not_resumed_with_another_kind_of_label(guarded, tmp_path):
    texts = write_jsonl(tmp_path / "in.jsonl", [{"text": TEXT}])
    scan = ("detect", "--bundle", guarded, "-i", texts, "-o", tmp_path / "out.jsonl")
    assert clozeguard(*scan, "--no-exact").code == 0
    assert "exact" in clozeguard(*scan).err


def test_without_exact_gradmlmd_skips_refills_only_where_the_first_leave_a_text_unmoved(
    bundles, monkeypatch
):
    monkeypatch.setattr("clozeguard.method.trial_refills._STEADY_MARGIN", 0.1)
    texts = [" ".join(ORDINARY[at : at + 2]) for at in range(60)]
    exact, quick, strict = (
        Detector.load(bundles["int8"], "gradmlmd", threshold=cut, exact=each).detect_many(texts)
        for cut, each in ((0.1, True), (0.1, False), (0.0, False))
    )
    skipped = [own for own, full in zip(quick, exact, strict=True) if own != full]
    assert 0 < len(skipped) < len(texts)
    assert {(own.score, len(own.keywords[0].refills)) for own in skipped} == {(0, 2)}
    assert [own.queries for own in strict] == [own.queries for own in exact]
