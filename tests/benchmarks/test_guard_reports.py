import json
import time
from itertools import chain
from pathlib import Path

import pytest
from matplotlib.axes import Axes

from clozeguard import Detector
from clozeguard.readers.records import read_pairs
from helpers import ORDINARY, benchmark, clozeguard, recorded_batches, write_jsonl

RESULTS = Path(__file__).parents[2] / "benchmarks/results"


def module(name, *arguments):
    done = benchmark(name, *arguments)
    assert done.code == 0, done.err


def test_every_greedy_attack_changes_the_label(guard, guard_files):
    pairs = read_pairs(guard_files["--pairs"])
    assert len(pairs) >= 20
    assert all(guard.detect(old).label != guard.detect(new).label for old, new in pairs)


def test_catches_counts_what_the_detector_flags(guarded, guard, guard_files, tmp_path):
    output, pairs = tmp_path / "out.json", guard_files["--pairs"]
    new = [" ".join(reversed(text.split())) for text in ORDINARY[1::2]]
    clean = write_jsonl(tmp_path / "new.jsonl", [{"text": text} for text in new])
    module("catches", pairs, "--far", pairs, "--clean", clean, "--bundle", guarded, "-o", output)
    result = json.loads(output.read_text())
    found = guard.detect_many(attack for _, attack in read_pairs(pairs))
    caught = sum(detection.verdict == "adversarial" for detection in found) / len(found)
    assert (
        result["attacks"]["caught"]["share"] == result["far_attacks"]["caught"]["share"] == caught
    )
    alarms = sum(detection.verdict != "clean" for detection in guard.detect_many(new))
    assert 0 < result["ordinary"]["flagged"]["share"] == alarms / len(new)
    assert result["ordinary"]["disguises_caught"]["homoglyphs"]["share"] > 0.9


def test_bounds_reports_the_time_that_the_real_detector_took(bundles, tmp_path, monkeypatch):
    """On a clock that counts a millisecond for each token that a model is sent."""
    with recorded_batches() as sent:
        for name in ("perf_counter", "monotonic"):
            monkeypatch.setattr(time, name, lambda: sum(map(len, chain(*sent))) / 1000)
        words = " ".join(ORDINARY[:80]).split()
        texts = write_jsonl(tmp_path / "long.jsonl", [{"text": " ".join(words)}])
        files = ("--bundle", bundles["int8"], "-i", texts, "-o", tmp_path / "out.json")
        module("bounds", *files, "--deadlines", 5)
        detector, tokens = Detector.load(bundles["int8"]), {}
        for count in (40, 400):
            sent.clear()
            detector.detect(" ".join(words[:count]))
            tokens[str(count)] = sum(map(len, chain(*sent)))
    result = json.loads((tmp_path / "out.json").read_text())
    assert result["length"]["mean_ms"] == pytest.approx(tokens)
    assert 0 <= result["deadline"]["overrun_ms"]["p50"] < tokens["40"]


def test_a_rival_bundle_joins_the_run(bundles, guarded, guard, guard_files, mlm_folder):
    options = ("--input", guard_files["--clean"], "--limit", 20, "--json", "--rival", guarded)
    done = clozeguard("bench", "--bundle", bundles["int8"], "--arm", "int8-guard", *options)
    ours, rival = done.rows[0]["arms"]
    assert rival["name"] == f"int8-guard-{Path(mlm_folder).name}"
    # Only the rival is calibrated, so only it exits early.
    assert ours["mean_queries"]["mlm"] > 2 > rival["mean_queries"]["mlm"]


def test_the_plot_shows_the_stored_results(tmp_path, monkeypatch):
    points = []
    monkeypatch.setattr(Axes, "errorbar", lambda _axes, *point, **_: points.append(point))
    module("plot", RESULTS, "-o", tmp_path / "plot.png")
    timed, caught = (
        json.loads((RESULTS / f"{name}.json").read_text())
        for name in ("cost-sst2", "catches-guard")
    )
    [guard] = (arm for arm in timed["arms"] if arm["name"] == "int8-guard")
    assert (guard["passes"]["mean"], caught["attacks"]["caught"]["share"]) in points
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
