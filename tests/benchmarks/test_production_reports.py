import json

import psutil
import pytest

from helpers import ORDINARY, benchmark


@pytest.fixture
def measure(guarded, tmp_path):
    texts = tmp_path / "texts.txt"
    texts.write_text("\n".join(ORDINARY[:20]))

    def measure(module, *arguments):
        files = ("--bundle", guarded, "-i", texts, "-o", tmp_path / "result.json")
        done = benchmark(module, *arguments, *files)
        assert done.code == 0, done.err
        return json.loads((tmp_path / "result.json").read_text())

    return measure


@pytest.mark.slow
def test_past_capacity_every_reply_is_right_or_a_refusal(measure):
    # Tiny models can keep up with any number of clients, so the capacity is made small.
    result = measure("service-overload", "--seconds", 2, "--max-queue", 1)
    assert set(result["statuses"]) == {"200", "429"}
    assert result["equal_to_in_process"] == result["statuses"]["200"]
    assert set(result["health_statuses"]) == {"200"}


@pytest.mark.slow
def test_overhead_sets_each_time_against_its_own_arm(measure, monkeypatch, batches):
    # Only the models of this process move this clock, and the server is another.
    monkeypatch.setattr("time.perf_counter", lambda: len(batches))
    result = measure("service-overhead", "--limit", 7)
    assert result["median_ms"]["in_process"] >= 1000 > result["median_ms"]["http"] == 0
    assert result["paired_difference_ms"]["max"] <= -1000


@pytest.mark.slow
def test_memory_is_the_servers_own(measure, tmp_path):
    # It loads no PyTorch, so it is far smaller than this process.
    own = psutil.Process().memory_info().rss / 1e6
    served = measure("service-memory", "--long", tmp_path / "texts.txt", "--requests", 3)
    assert 30 < served["resident_mb_after_requests"]["3"] < own / 2


@pytest.mark.slow
def test_scaling_stops_at_a_scan_that_fails(own_bundle, tmp_path):
    (tmp_path / "texts.txt").write_text("a film")
    files = ("--bundle", own_bundle, "-i", tmp_path / "texts.txt", "-o", tmp_path / "result.json")
    assert benchmark("scaling", "--rows", 1, *files).code == 0
    (own_bundle / "mlm.weights").unlink()
    assert "The scan failed" in benchmark("scaling", "--rows", 1, *files).err
