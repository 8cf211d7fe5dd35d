import json
import sys

import msgspec
import numpy as np
import pytest

from clozeguard import BundleError, Detector
from clozeguard.bundle.margin_classifier import MarginClassifier, feature_row
from clozeguard_export.calibration.margin_learning import (
    as_perceptron,
    as_trees,
    new_mlp,
    new_xgboost,
)
from helpers import SENTENCES, calibration_file, clozeguard, run


@pytest.mark.parametrize(
    ("new", "convert", "shift"), [(new_mlp, as_perceptron, 1), (new_xgboost, as_trees, 0)]
)
def test_the_stored_numbers_give_the_librarys_answers(new, convert, shift):
    table = np.random.default_rng(0).uniform(-1, 1, (200, 6)).round(1).astype(np.float32)
    library = new()
    model = convert(library, table, table[:, 0] * table[:, 1] < 0)
    stored = msgspec.json.encode(MarginClassifier(6, False, model))
    classifier = msgspec.json.decode(stored, type=MarginClassifier)
    expected = library.predict_proba(table - shift)[:, 1]
    assert expected.std() > 0.1
    np.testing.assert_allclose([classifier(row.tolist()) for row in table], expected, atol=1e-4)


def test_margins_are_padded_with_ones_and_cut_after_sorting():
    assert feature_row([0.5, -1], 3, False).tolist() == [0.5, -1, 1]
    assert feature_row([0.5, 0.25, -1], 2, True).tolist() == [-1, 0.25]


@pytest.mark.parametrize("scorer", ["mlp", "xgboost-sorted"])
@pytest.mark.slow
def test_the_engine_scores_with_a_fitted_classifier(own_bundle, guard_files, detector, scorer):
    def calibrate(*flags):
        done = clozeguard("calibrate", "--bundle", own_bundle, "--profile", "gradmlmd", *flags)
        assert done.code == 0, done.err
        return [each.score for each in Detector.load(own_bundle, "gradmlmd").detect_many(SENTENCES)]

    flips = [each.score for each in detector.detect_many(SENTENCES)]
    learned = calibrate("--pairs", guard_files["--pairs"], "--classifier", scorer)
    assert learned != flips
    assert calibrate("--clean", guard_files["--clean"]) == learned

    script = (
        "import sys; from clozeguard import Detector;"
        f"print(Detector.load({str(own_bundle)!r}, 'gradmlmd').detect({SENTENCES[0]!r}).score);"
        "assert not {'torch', 'xgboost', 'sklearn'} & set(sys.modules)"
    )
    done = run(sys.executable, "-c", script)
    assert (done.code, float(done.out)) == (0, learned[0])

    path = calibration_file(own_bundle)
    whole, stored = path.read_text(), json.loads(path.read_text())
    stored["classifier"]["width"] = 1
    path.write_text(json.dumps(stored))
    with pytest.raises(BundleError, match="damaged"):
        Detector.load(own_bundle, "gradmlmd")
    path.write_text(whole)
    assert calibrate("--pairs", guard_files["--pairs"]) == flips


def test_a_classifier_is_not_for_the_guard(own_bundle, guard_files):
    pairs = ("--pairs", guard_files["--pairs"])
    done = clozeguard("calibrate", "--bundle", own_bundle, *pairs, "--classifier", "mlp")
    assert done.code == 1
    assert "--profile gradmlmd" in done.err
