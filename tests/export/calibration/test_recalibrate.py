import signal
import sys
from itertools import combinations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clozeguard import BundleError, Detector, InputError
from clozeguard.bundle import Scored
from clozeguard_export import measures
from clozeguard_export.calibration import thresholds
from helpers import (
    SENTENCES,
    calibration_file,
    clozeguard,
    run,
    set_threshold,
    snapshot,
    write_jsonl,
)

PAPER = ("--profile", "gradmlmd")
CLEAN = [f"{first} {second}" for first, second in product(SENTENCES[:5], SENTENCES)]
scores = st.lists(st.integers(0, 20).map(lambda flips: flips / 20), min_size=1, max_size=60)


def threshold_for(scores, rate):
    rows = [Scored(str(at), score, "ham", 1) for at, score in enumerate(scores)]
    return thresholds.threshold_for(rows, rate)


@given(scores, scores)
def test_no_threshold_beats_the_best(clean, attacked):
    best = thresholds.f1_score(clean, attacked, thresholds.best_f1_threshold(clean, attacked))
    assert best == max(thresholds.f1_score(clean, attacked, step / 40) for step in range(41))


def test_f1_of_a_known_case():
    # Two caught, one missed, one false alarm.
    assert thresholds.f1_score([0, 0, 0.5], [0.1, 0.5, 0.9], 0.1) == pytest.approx(2 / 3)


@given(scores.filter(lambda clean: len(clean) >= 10), st.sampled_from([0.1, 0.25, 0.5]))
def test_a_text_left_out_is_flagged_at_no_more_than_the_rate(clean, rate):
    flagged = [
        score > threshold_for(clean[:at] + clean[at + 1 :], rate) for at, score in enumerate(clean)
    ]
    assert sum(flagged) <= rate * len(clean)


def test_the_false_alarm_threshold_is_no_higher_than_it_must_be():
    assert threshold_for(range(1, 100), 0.05) == 95
    assert threshold_for(range(1, 20), 0.05) == 19
    with pytest.raises(InputError, match="at least 19"):
        thresholds.check_enough_texts(18, 0.05)


def test_wilson_interval_of_a_known_case():
    assert measures.rate([True, False] * 50)["interval"] == pytest.approx(
        (0.4038, 0.5962), abs=1e-4
    )


def test_clean_text_alone_sets_the_rate_and_mends_a_damaged_calibration(own_bundle, tmp_path):
    calibration_file(own_bundle).write_text("{")
    path = tmp_path / "clean.txt"
    path.write_text("\n".join([*CLEAN, "\u200b"]))
    done = clozeguard("calibrate", "--bundle", own_bundle, *PAPER, "--clean", path, "--fpr", "0.2")
    assert done.code == 0, done.err
    detector = Detector.load(own_bundle, "gradmlmd")
    flagged = sum(found.verdict == "adversarial" for found in detector.detect_many(CLEAN))
    assert 0 < flagged <= 8
    assert f"{flagged / 40:.1%} of 40" in done.out
    assert "Left out 1 clean texts" in done.err
    assert "clean texts are few for a rate of 0.2" in done.err
    assert Detector.load(own_bundle, "mlmd").threshold == 0.1


def test_pairs_set_the_best_f1_and_failed_attacks_are_counted(own_bundle, tmp_path):
    found = dict(
        zip(CLEAN, Detector.load(own_bundle, "gradmlmd", k=2).detect_many(CLEAN), strict=True)
    )
    pairs = list(combinations(sorted(CLEAN, key=lambda text: found[text].score)[::4], 2))
    rows = [{"original": first, "adversarial": second} for first, second in pairs]
    files = [write_jsonl(tmp_path / f"{half}.jsonl", rows[half::2]) for half in (0, 1)]
    done = clozeguard(
        "calibrate",
        "--bundle",
        own_bundle,
        *PAPER,
        "-k",
        2,
        "--pairs",
        files[0],
        "--pairs",
        files[1],
    )
    real = [pair for pair in pairs if found[pair[0]].label != found[pair[1]].label]
    sides = [[found[text].score for text in side] for side in zip(*real, strict=True)]
    assert Detector.load(own_bundle, "gradmlmd", k=2).threshold == thresholds.best_f1_threshold(
        *sides
    )
    assert f"Left out {len(pairs) - len(real)} pairs whose attack" in done.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--clean", "few.txt", "--fpr", "0.01"], "8 distinct clean texts are too few"),
        (["--clean", "few.txt", "--fpr", "5"], "between 0 and 1"),
        (["--pairs", "same.jsonl", "--fpr", "0.05"], "Give --clean"),
        (["--pairs", "same.jsonl"], "No pair is usable"),
        ([], "Give --clean"),
        (["--fpr", "0.05"], "holds no clean texts"),
        (["--clean", "few.txt", "--fit-clean", "few.txt"], "needs --pairs"),
    ],
)
def test_a_refused_calibration_changes_nothing(own_bundle, tmp_path, arguments, cause):
    (tmp_path / "few.txt").write_text("\n".join(SENTENCES * 20))
    write_jsonl(tmp_path / "same.jsonl", [{"original": "film", "adversarial": "Film"}])
    before = snapshot(own_bundle)
    done = clozeguard("calibrate", "--bundle", own_bundle, *PAPER, *arguments, cwd=tmp_path)
    assert done.code == 1
    assert cause in done.err
    assert snapshot(own_bundle) == before


def test_a_full_disk_leaves_the_earlier_calibration(own_bundle, file_limit):
    before = snapshot(own_bundle)
    with file_limit(20), pytest.raises(BundleError, match="Cannot write"):
        set_threshold(own_bundle, "gradmlmd", 0.5)
    assert snapshot(own_bundle) == before


def test_a_kill_while_saving_leaves_the_earlier_calibration(own_bundle, tmp_path):
    path = write_jsonl(tmp_path / "clean.jsonl", [{"text": text} for text in CLEAN])
    script = (
        "import os, signal; os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL); "
        "import clozeguard.__main__"
    )
    done = run(
        sys.executable, "-c", script, "calibrate", "--bundle", own_bundle, *PAPER, "--clean", path
    )
    assert done.code == -signal.SIGKILL
    assert Detector.load(own_bundle, "gradmlmd").threshold == 0.1
