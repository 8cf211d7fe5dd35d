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
