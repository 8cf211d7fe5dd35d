"""What eabd332 stored. It must open for good, so never edit a sample."""

import csv
import gzip
import json
import shutil
import sys
from pathlib import Path

import pytest

import toy_filter
from clozeguard import Detector
from helpers import as_json, shipped, snapshot
from released.test_stored_formats import SAMPLES, assert_holds, read_jsonl, succeed

FUNCTION = "--function=toy_filter:predict"
# That release banned or guessed at their words. Now the posts themselves are held.
BLOCKED_WITH_NO_MEANING = ("please call blargh", "call home", "bring the w1nner home")


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES / "v3", tmp_path / "v3"))
    shutil.copytree(SAMPLES / "v1/mlm", "mlm")


def answers(bundle, **arguments):
    """Each text's result now, and the stored one."""
    with Detector.load(bundle, device="cpu", on_probing="off", **arguments) as detector:
        rows = {row.pop("text"): row for row in read_jsonl(f"{bundle}-detections.jsonl")}
        return {text: (as_json(detector.detect(text)), row) for text, row in rows.items()}


def test_a_fitted_guard_gives_the_stored_detections():
    for found, row in answers("model").values():
        assert_holds(found, row)


def test_a_taught_function_in_two_languages_gives_the_stored_detections():
    for text, (found, row) in answers("function", function=toy_filter.predict).items():
        if text in BLOCKED_WITH_NO_MEANING:
            assert (found["action"], found["decided_by"]) == (row["action"], "feedback")
            continue
        # Its masked model is in int8, which each kind of CPU rounds in its own way.
        assert found["score"] == pytest.approx(row.pop("score"), abs=0.02)
        # Triage may spare it queries.
        assert all(found["queries"][model] <= rows for model, rows in row.pop("queries").items())
        assert_holds(found, row)


def actions(*texts):
    with Detector.load("function", function=toy_filter.predict) as detector:
        return [each.action for each in detector.detect_many(texts)]


def test_a_lesson_that_no_moderator_named_waits_until_it_is_confirmed():
    listed = succeed("feedback", "--bundle=function", "--list").out.splitlines()
    waiting = [line for line in listed if "It waits" in line]
    assert [line.split('"')[1] for line in waiting] == ["w1nner", "blargh", "call home"]
    assert actions("a small blargh", "please call home today") == ["allow", "allow"]
    succeed("feedback", "--bundle=function", "--confirm", waiting[1].split()[0])
    assert actions("a small blargh", "please call home today") == ["review", "allow"]


def test_the_first_change_moves_every_post_and_path_out_and_loses_nothing():
    before, listed = snapshot(Path("function")), succeed("feedback", "--bundle=function", "--list")
    succeed("calibrate", "--bundle=function", FUNCTION, "--fpr=0.1")
    after = snapshot(Path("function.private"))
    for name in ("checks.jsonl", "set-aside.jsonl", "training-rows.jsonl"):
        assert after[name] == before[name]
    assert "report.html" in after
    content = shipped(Path("function"))
    posts = [*Path("traffic.txt").read_text().splitlines(), *BLOCKED_WITH_NO_MEANING, "/srv/"]
    assert [text for text in posts if text.encode() in content] == []
    assert succeed("feedback", "--bundle=function", "--list").out == listed.out
    test_a_taught_function_in_two_languages_gives_the_stored_detections()
    succeed("feedback", "--bundle=function", "--undo")
    assert actions("call home", "a small zorp") == ["allow", "review"]


def test_the_earlier_calibration_comes_back():
    assert Detector.load("function", function=toy_filter.predict).languages == ("en", "de")
    succeed("calibrate", "--bundle=function", "--undo")
    assert Detector.load("function", function=toy_filter.predict).languages == ("en",)


def test_the_stored_answers_show_a_changed_function(monkeypatch):
    succeed("check", "--bundle=function", FUNCTION)
    monkeypatch.setattr(toy_filter, "TRIGGERS", [])
    with pytest.raises(AssertionError):
        succeed("check", "--bundle=function", FUNCTION)


def read_rows(name):
    with (gzip.open if name.endswith(".gz") else open)(name, "rt") as file:
        rows = list(map(json.loads, file) if "jsonl" in name else csv.DictReader(file))
    return [{column: own for column, own in row.items() if column != "score"} for row in rows]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "csv.gz"])
def test_a_stopped_scan_resumes_with_its_columns_and_its_senders(suffix, monkeypatch):
    # It was begun under this name.
    monkeypatch.setitem(sys.modules, "slow", toy_filter)
    scan = ("--function=slow:predict", "-i", "scan.csv", "--sender-column=user")
    assert (
        "Resuming" in succeed("detect", "--bundle=function", *scan, "-o", f"stopped.{suffix}").err
    )
    found, whole = read_rows(f"stopped.{suffix}"), read_rows(f"whole.{suffix}")
    assert [list(row) for row in found] == [list(row) for row in whole]
    assert_holds(found, whole)
    assert any("respells" in row["explanation"] for row in found)


def test_a_stopped_protect_keeps_its_attacks():
    shutil.copytree("stopped", "function", dirs_exist_ok=True)
    given = ("--texts=traffic.txt", "--mlm=mlm", "--fpr=0.1", "--labels=ham,spam", "--block=spam")
    done = succeed("protect", "toy_filter:predict", *given, "--language=en", "-o", "function")
    assert "Resuming" in done.err
    assert json.loads(Path("function/report.json").read_text())["block"] == ["spam"]
