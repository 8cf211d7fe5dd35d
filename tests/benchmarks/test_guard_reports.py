import json
import sys
from pathlib import Path

import pytest

from clozeguard.readers.records import read_pairs
from helpers import ORDINARY, clozeguard, run, write_jsonl

RESULTS = Path(__file__).parents[2] / "benchmarks/results"


def module(name, *arguments):
    done = run(sys.executable, "-m", f"clozeguard_bench.{name}", *arguments)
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


def test_bounds_times_both_lengths_and_every_deadline(bundles, tmp_path):
    texts = write_jsonl(tmp_path / "long.jsonl", [{"text": " ".join(ORDINARY[:80])}] * 3)
    output, sizes = tmp_path / "out.json", ("--reviews", 2, "--deadlines", 3)
    module("bounds", "--bundle", bundles["int8"], "-i", texts, "-o", output, *sizes)
    result = json.loads(output.read_text())
    times = result["length"]["mean_ms"]
    assert result["length"]["ratio"] == pytest.approx(times["400"] / times["40"])
    assert (result["length"]["texts"], result["deadline"]["calls"]) == (2, 3)


def test_a_rival_bundle_joins_the_run(bundles, guarded, guard, guard_files, mlm_folder):
    options = ("--input", guard_files["--clean"], "--limit", 20, "--json", "--rival", guarded)
    done = clozeguard("bench", "--bundle", bundles["int8"], "--arm", "int8-guard", *options)
    ours, rival = done.rows[0]["arms"]
    assert rival["name"] == f"int8-guard-{Path(mlm_folder).name}"
    assert (ours["mean_queries"]["gradient"], rival["mean_queries"]["gradient"]) == (1, 0)


def test_the_plot_is_drawn_from_the_stored_results(tmp_path):
    module("plot", RESULTS, "-o", tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
