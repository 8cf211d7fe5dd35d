import json
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from clozeguard import BundleError, Detector
from clozeguard.bundle import default
from helpers import SENTENCES, calibration_file, rehash

CALIBRATION = "the calibration"
HASHED = ["victim.weights", "mlm.weights", "gradient.onnx", "mlm.tokenizer.json", "lexicon.txt"]


def refusal(bundle):
    with pytest.raises(BundleError) as caught:
        Detector.load(bundle, "gradmlmd")
    assert "\n" not in str(caught.value)
    return str(caught.value)


def locate(bundle, name):
    return calibration_file(bundle) if name == CALIBRATION else bundle / name


def edit(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


@pytest.mark.parametrize("name", [*HASHED, "manifest.json", CALIBRATION])
def test_a_zeroed_file_is_named_with_the_cure(own_bundle, name):
    path = locate(own_bundle, name)
    path.write_bytes(bytes(path.stat().st_size))
    message = refusal(own_bundle)
    assert f"{path} is damaged" in message
    assert ("clozeguard calibrate" if name == CALIBRATION else "clozeguard export") in message


@pytest.mark.parametrize("name", [*HASHED, "manifest.json"])
def test_a_missing_file_is_named_with_the_cure(own_bundle, name):
    (own_bundle / name).unlink()
    message = refusal(own_bundle)
    assert str(own_bundle / name) in message
    assert "clozeguard export" in message


@pytest.mark.parametrize("name", ["manifest.json", CALIBRATION])
def test_a_newer_format_asks_for_an_upgrade(own_bundle, name):
    path = locate(own_bundle, name)
    path.write_text('{"format_version": 99}')
    assert refusal(own_bundle).startswith(f"{path} has format 99")


def test_a_threshold_that_no_score_could_pass_is_damage(own_bundle):
    edit(calibration_file(own_bundle), threshold=7)
    assert "threshold" in refusal(own_bundle)


def test_a_graph_without_a_hash_is_not_loaded(own_bundle):
    edit(own_bundle / "manifest.json", files={})
    assert "has no hash for" in refusal(own_bundle)


def test_a_missing_folder_is_named(tmp_path):
    assert "nowhere is not a folder" in refusal(tmp_path / "nowhere")


def test_a_bundle_can_be_moved(own_bundle, tmp_path, detector):
    moved = own_bundle.rename(tmp_path / "dossier déplacé")
    assert Detector.load(str(moved), "gradmlmd").detect(SENTENCES[0]) == detector.detect(
        SENTENCES[0]
    )


def test_a_calibration_is_not_applied_to_another_precision(own_bundle):
    path = calibration_file(own_bundle)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"precision": "fp32"}))
    assert Detector.load(own_bundle, "gradmlmd").detect(SENTENCES[0]).reason == "uncalibrated"


def test_a_calibration_is_not_applied_to_other_weights(own_bundle):
    fitted = calibration_file(own_bundle)
    with (own_bundle / "mlm.weights").open("ab") as file:
        file.write(b"changed")
    rehash(own_bundle, "mlm.weights")
    fitted.rename(calibration_file(own_bundle))
    assert Detector.load(own_bundle, "gradmlmd").threshold is None


def test_a_calibration_is_not_applied_to_other_settings(own_bundle):
    shutil.copy(calibration_file(own_bundle), calibration_file(own_bundle, k=2))
    assert Detector.load(own_bundle, "gradmlmd", k=2).threshold is None


def test_the_default_bundle_comes_from_the_cache(own_bundle, tmp_path, monkeypatch, detector):
    own_bundle.rename(tmp_path / "default")
    monkeypatch.setenv("CLOZEGUARD_CACHE", str(tmp_path))
    assert Detector.load(profile="gradmlmd").detect(SENTENCES[0]) == detector.detect(SENTENCES[0])


def test_two_callers_build_the_default_bundle_once(own_bundle, tmp_path, monkeypatch):
    builds, both_want_it = [], threading.Barrier(2, timeout=60)

    def build(arguments):
        builds.append(arguments)
        time.sleep(0.2)
        shutil.copytree(own_bundle, arguments[-1], dirs_exist_ok=True)

    monkeypatch.setenv("CLOZEGUARD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(default, "export_in_subprocess", build)
    monkeypatch.setattr(default, "find_spec", lambda _: both_want_it.wait() >= 0)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(default.open_bundle, [None, None])
    assert (len(builds), first) == (1, second)
