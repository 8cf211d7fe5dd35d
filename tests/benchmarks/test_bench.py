import json

import pytest

from clozeguard import Detector, Queries
from clozeguard_bench.scripts.quality import compare_precisions, scores_by_method
from clozeguard_bench.speed.arms import Call
from clozeguard_bench.speed.latency import passes, summarise
from helpers import SENTENCES, benchmark, clozeguard, snapshot, write_jsonl


@pytest.fixture
def texts(tmp_path):
    return write_jsonl(tmp_path / "texts.jsonl", [{"text": text} for text in SENTENCES])


@pytest.mark.slow
def test_every_arm_runs_on_the_same_texts(bundles, texts, tmp_path):
    output = tmp_path / "result.json"
    done = clozeguard("bench", "--bundle", bundles["int8"], "--input", texts, "-o", output)
    assert done.code == 0, done.err
    result = json.loads(output.read_text())
    arms = {arm["name"]: arm for arm in result["arms"]}
    assert list(arms) == [
        *(f"{runtime}-mlmd" for runtime in ("torch", "fp32", "int8")),
        *(f"{runtime}-gradmlmd" for runtime in ("torch", "fp32", "int8")),
        *("int8-gradmlmd-k1", "int8-guard", "int8-gradmlmd-no-exact", "int8-guard-no-exact"),
        *("torch-pipeline", "int8-confidence"),
    ]
    assert all(name in done.out for name in arms)
    assert (result["format_version"], result["input"]["texts"]) == (1, len(SENTENCES))
    for method in ("mlmd", "gradmlmd"):
        assert arms[f"torch-{method}"]["scores"] == arms[f"fp32-{method}"]["scores"]
    alone = pytest.approx(arms["int8-confidence"]["scores"], abs=1e-4)
    assert arms["torch-pipeline"]["scores"] == alone
    assert arms["int8-gradmlmd-k1"]["queries_saved"] > arms["int8-gradmlmd"]["queries_saved"] > 0.5
    assert arms["int8-gradmlmd"]["peak_memory_mb"] > 10


def test_json_alone_goes_to_stdout(bundles, texts):
    common = ("bench", "--bundle", bundles["int8"], "--input", texts, "--json", "--limit", 2)
    [result] = clozeguard(*common, "--arm", "int8-mlmd").rows
    assert [len(arm["times_ms"]) for arm in result["arms"]] == [2]
    assert "no arm 'quick'" in clozeguard(*common, "--arm", "quick").err


def test_ratios_and_savings_of_a_known_case():
    baseline = [Call(seconds, 0, Queries(30, 10, 0)) for seconds in (1, 2, 9)]
    calls = [Call(seconds, 0, Queries(6, 3, 1), {"rank": 0.05}) for seconds in (0.1, 0.1, 0.1)]
    summary = summarise(calls, baseline)
    assert (summary["total_time_ratio"], summary["p50_ratio"]) == pytest.approx((40, 20))
    assert summary["queries_saved"] == 0.75
    assert summary["mean_stage_ms"] == pytest.approx({"rank": 50, "host": 50})


def test_cost_is_counted_in_passes_over_the_same_texts():
    alone, calls = ([Call(each, 0, Queries()) for each in row] for row in ((1, 2, 1), (1, 2, 9)))
    assert passes(calls, alone) == pytest.approx({"mean": 3, "p50": 1, "p99": 8.84})


def test_scores_at_k_1_follow_from_the_evidence_at_k_3(bundles, detector):
    evidence = dict(zip(SENTENCES, detector.detect_many(SENTENCES), strict=True))
    direct = Detector.load(bundles["int8"], "gradmlmd", k=1).detect_many(SENTENCES)
    derived = scores_by_method({"gradmlmd": evidence})["gradmlmd-k1"]
    assert list(derived.values()) == [found.score for found in direct]


def test_precisions_are_compared_at_the_fp32_threshold():
    fp32, int8 = {"a": 0, "A": 0.5, "b": 0.1, "B": 0.4}, {"a": 0, "A": 0.5, "b": 0.2, "B": 0.4}
    figures = compare_precisions([("a", "A"), ("b", "B")], fp32, int8)
    assert figures == {"fp32": 1, "int8": 1, "verdict_agreement": 0.75}


def test_the_quality_report_counts_what_the_detector_flags(bundles, detector, texts, tmp_path):
    rows = [{"original": SENTENCES[0], "adversarial": text} for text in SENTENCES[1:]]
    pairs, output = write_jsonl(tmp_path / "swap.jsonl", rows), tmp_path / "quality.json"
    folders = ("--int8", bundles["int8"], "--fp32", bundles["fp32"])
    done = benchmark("quality", *folders, pairs, "--clean", texts, "-o", output)
    assert done.code == 0, done.err
    flagged = [found.verdict == "adversarial" for found in detector.detect_many(SENTENCES)]
    rates = json.loads(output.read_text())["calibrated"]
    assert rates["clean_flagged"]["share"] == sum(flagged) / 8
    assert rates["attacks_caught"]["share"] == sum(flagged[1:]) / 7


def test_a_result_replaces_no_file_but_an_earlier_result(bundles, texts, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    pairs = write_jsonl(tmp_path / "pairs.jsonl", [{"original": "a", "adversarial": "b"}])
    before, bundle = snapshot(tmp_path), ("--bundle", bundles["int8"])
    for done in (
        clozeguard("bench", *bundle, "-i", texts, "-o", texts),
        clozeguard("evaluate", *bundle, "--pairs", pairs, "-o", tmp_path),
        benchmark("alarms", texts, *bundle, "-o", texts),
        benchmark("greedy-attack", "-i", texts, *bundle, "-o", texts),
    ):
        assert (done.code, "another" in done.err) == (1, True), done.err
    assert snapshot(tmp_path) == before
