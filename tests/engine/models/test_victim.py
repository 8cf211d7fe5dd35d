"""`exact=False`, where int8 gives the label."""

import shutil

import pytest
from msgspec.structs import replace

from clozeguard import Detector
from clozeguard.bundle import (
    MANIFEST,
    Bundle,
    write_record,
)
from helpers import ORDINARY, clozeguard, write_jsonl

TEXT = "the film was good and the room was cold"


def with_rounding_error(source, folder, error):
    manifest = Bundle.open(copy := shutil.copytree(source, folder / "bundle")).manifest
    victim = replace(manifest.victim, rounding_error=error)
    write_record(copy / MANIFEST, replace(manifest, victim=victim))
    return copy


@pytest.mark.parametrize("profile", ["guard", "mlmd"])
@pytest.mark.lengthy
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


@pytest.mark.lengthy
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
