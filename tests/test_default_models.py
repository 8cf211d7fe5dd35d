"""The real default pair, from an empty cache to a verdict."""

import pytest

from clozeguard import Detector
from clozeguard.default_bundle import DEFAULT_MLM, DEFAULT_VICTIM
from clozeguard_bench.reference import Reference
from helpers import SENTENCES, clozeguard

pytestmark = pytest.mark.slow

CLEAN = "a stunning piece of visual poetry"
ATTACKED = "a stunwning piece of visual poetry"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def first_run(cache):
    done = clozeguard("detect", "--json", CLEAN, ATTACKED, env={"CLOZEGUARD_CACHE": str(cache)})
    assert done.code == 0, done.err
    return done


def test_the_first_run_builds_the_bundle_and_catches_the_attack(first_run):
    clean, attacked = first_run.rows
    assert (clean["verdict"], clean["label"]) == ("clean", "POSITIVE")
    assert (attacked["verdict"], attacked["label"]) == ("adversarial", "NEGATIVE")
    assert (attacked["keywords"][0]["word"], attacked["keywords"][0]["flips"]) == ("stunwning", 3)
    assert "Parity with PyTorch" in first_run.err


@pytest.mark.usefixtures("first_run")
def test_mlmd_comes_calibrated_and_follows_the_reference(cache):
    detection = Detector.load(cache / "default", "mlmd").detect(ATTACKED)
    expected = Reference(DEFAULT_VICTIM, DEFAULT_MLM).mlmd(ATTACKED).score
    assert detection.verdict == "adversarial"
    # int8 may differ by a flip of the 18.
    assert detection.score == pytest.approx(expected, abs=0.06)


@pytest.mark.usefixtures("first_run")
def test_int8_results_do_not_depend_on_the_batch(cache):
    detector = Detector.load(cache / "default")
    texts = [*SENTENCES, ATTACKED, " ".join(SENTENCES[:4])]
    assert detector.detect_many(texts) == [detector.detect(text) for text in texts]
