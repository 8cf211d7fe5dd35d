import json
from pathlib import Path

import pytest
from matplotlib.axes import Axes

from clozeguard import Detection, Detector, Reason, Step
from clozeguard.readers.records import read_pairs
from helpers import ORDINARY, clozeguard, run_module, write_jsonl

RESULTS = Path(__file__).parents[2] / "benchmarks/results"


def module(name, *arguments):
    done = run_module(f"clozeguard_bench.{name}", *arguments)
    assert done.code == 0, done.err


def test_every_greedy_attack_changes_the_label(guard, guard_files):
    pairs = read_pairs(guard_files["--pairs"])
    assert len(pairs) >= 20
    assert all(guard.detect(old).label != guard.detect(new).label for old, new in pairs)


def test_catches_counts_what_the_detector_flags(guarded, guard, guard_files, tmp_path):
    output, pairs, clean = tmp_path / "out.json", guard_files["--pairs"], guard_files["--clean"]
    module("catches", pairs, "--far", pairs, "--clean", clean, "--bundle", guarded, "-o", output)
    result = json.loads(output.read_text())
    found = guard.detect_many(attack for _, attack in read_pairs(pairs))
    caught = sum(detection.verdict == "adversarial" for detection in found) / len(found)
    assert (
        result["attacks"]["caught"]["share"] == result["far_attacks"]["caught"]["share"] == caught
    )
    assert 0 < result["ordinary"]["flagged"]["share"] <= 0.2
    assert result["ordinary"]["disguises_caught"]["homoglyphs"]["share"] > 0.9


def test_bounds_reports_the_times_that_passed(bundles, tmp_path, monkeypatch):
    clock = [0.0]

    def detect(_detector, text, deadline_ms=None):
        """A millisecond a word, and two past any deadline."""
        clock[0] += (len(text.split()) if deadline_ms is None else deadline_ms + 2) / 1000
        reason = None if deadline_ms is None else Reason.DEADLINE
        return Detection(verdict="clean", reason=reason, decided_by=Step.REFILLS)

    monkeypatch.setattr(Detector, "detect", detect)
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    texts = write_jsonl(tmp_path / "long.jsonl", [{"text": " ".join(ORDINARY[:80])}] * 3)
    module("bounds", "--bundle", bundles["int8"], "-i", texts, "-o", tmp_path / "out.json")
    result = json.loads((tmp_path / "out.json").read_text())
    assert result["length"]["mean_ms"] == pytest.approx({"40": 40, "400": 400})
    assert result["deadline"]["overrun_ms"] == pytest.approx({"p50": 2, "p99": 2, "max": 2})


def test_a_rival_bundle_joins_the_run(bundles, guarded, guard, guard_files, mlm_folder):
    options = ("--input", guard_files["--clean"], "--limit", 20, "--json", "--rival", guarded)
    done = clozeguard("bench", "--bundle", bundles["int8"], "--arm", "int8-guard", *options)
    ours, rival = done.rows[0]["arms"]
    assert rival["name"] == f"int8-guard-{Path(mlm_folder).name}"
    assert (ours["mean_queries"]["gradient"], rival["mean_queries"]["gradient"]) == (1, 0)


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
