import json
import sys

import pytest

from helpers import ORDINARY, run


@pytest.fixture
def measure(guarded, tmp_path):
    texts = tmp_path / "texts.txt"
    texts.write_text("\n".join(ORDINARY[:20]))

    def measure(module, *arguments):
        files = ("--bundle", guarded, "-i", texts, "-o", tmp_path / "result.json")
        done = run(sys.executable, "-m", f"clozeguard_bench.{module}", *arguments, *files)
        assert done.code == 0, done.err
        return json.loads((tmp_path / "result.json").read_text())

    return measure


def test_past_capacity_every_reply_is_right_or_a_refusal(measure):
    result = measure("service", "overload", "--seconds", 2)
    assert set(result["statuses"]) == {"200", "429"}
    assert result["equal_to_in_process"] == result["statuses"]["200"]
    assert set(result["health_statuses"]) == {"200"}


def test_the_other_reports_cover_what_was_asked_for(measure, tmp_path):
    assert measure("service", "overhead", "--limit", 7)["texts"] == 7
    memory = measure("service", "memory", "--long", tmp_path / "texts.txt", "--requests", 3)
    assert list(memory["resident_mb_after_requests"]) == ["1", "2", "3"]
    assert [scan["rows"] for scan in measure("scaling", "--rows", 4)["scans"]] == [1, 4, 40, 4]
