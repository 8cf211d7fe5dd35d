"""Files as each format version wrote them. They must open for good, so never edit a sample."""

from pathlib import Path

from clozeguard.bundle import Bundle
from clozeguard.calibration import load_calibration
from clozeguard.profiles import PROFILES

SAMPLES = Path(__file__).parent / "stored"


def test_a_version_1_manifest_and_its_calibration_open():
    bundle = Bundle.open(SAMPLES / "v1")
    assert bundle.manifest.victim.labels == ["NEGATIVE", "POSITIVE"]
    assert bundle.manifest.graphs.gradient == "gradient.onnx"
    assert load_calibration(bundle, PROFILES["gradmlmd"]).figures["clean_texts"] == 900


def test_a_version_1_guard_calibration_opens_with_its_fitted_parts():
    found = load_calibration(Bundle.open(SAMPLES / "v1"), PROFILES["guard"])
    assert round(found.threshold, 4) == 0.3832
    assert len(found.guard.gate.probe) == 1536
    assert len(found.guard.refills.weights) == 9
    assert len(found.evidence.clean) == 2
