"""Calibrating a guard again, and checking it for change."""

import json

import pytest

import toy_filter
from clozeguard import Detection, Detector, Verdict
from clozeguard.bundle import Bundle, load_calibration
from clozeguard.bundle.private import private_folder
from clozeguard.detection import Step
from clozeguard.profiles import PROFILES
from clozeguard_export.measures import evasions_among
from helpers import clozeguard, snapshot
from tiny_models import save_victim
from toy_filter import HARMLESS, predict, traffic

# None is a text that the sample's guard was fitted on.
FEW = traffic(470)[400:]


@pytest.fixture
def run(function_bundle, tmp_path):
    def run(command, *arguments, **files):
        for name, lines in files.items():
            (tmp_path / name).write_text("\n".join(lines))
        given = ("--bundle", function_bundle, "--function=toy_filter:predict")
        return clozeguard(command, *given, *arguments, cwd=tmp_path)

    done = run("calibrate", "--clean=clean", "--fpr=0.05", "--force", clean=traffic(400))
    assert done.code == 0, done.err
    return run


def evasions(count):
    return [f"{text} pr1ze" for text in traffic(2 * count)[1::2]]


def test_evasions_in_the_traffic_are_set_aside_and_raise_no_threshold(run, function_bundle):
    before = Detector.load(function_bundle, function=predict).threshold
    done = run("calibrate", "--clean=mixed", "--fpr=0.05", mixed=[*traffic(400), *evasions(60)])
    assert (done.code, "set-aside.jsonl" in done.out + done.err) == (0, True)
    assert Detector.load(function_bundle, function=predict).threshold == before
    listed = map(
        json.loads, (private_folder(function_bundle) / "set-aside.jsonl").read_text().splitlines()
    )
    assert set() < {row["text"] for row in listed} <= set(evasions(60))


@pytest.mark.parametrize(("sure", "is_set_aside"), [(1, False), (5, True)])
def test_a_likely_slip_counts_as_an_evasion_only_amid_many_sure_ones(sure, is_set_aside):
    def read(text, score):
        return Detection(
            verdict=Verdict.ADVERSARIAL, decided_by=Step.READING, score=score, repaired_text=text
        )

    found = {str(at): Detection(verdict=Verdict.CLEAN) for at in range(200)}
    found |= {f"pr1ze {at}": read(f"prize {at}", 0.6) for at in range(sure)}
    found |= {"a przie": read("a prize", 0.75), "a prise": read("a prize", 0.6)}
    expected = {f"pr1ze {at}" for at in range(sure)} | ({"a przie"} if is_set_aside else set())
    assert evasions_among(found) == expected


def test_too_few_texts_are_refused_unless_forced_and_the_earlier_one_comes_back(
    run, function_bundle
):
    def in_force():
        files = snapshot(function_bundle / "calibrations")
        return {name: own for name, own in files.items() if "earlier" not in name}

    before, given = in_force(), ("calibrate", "--clean=few", "--fpr=0.05")
    assert "Pass --force" in run(*given, few=FEW).err
    assert in_force() == before
    assert (run(*given, "--force").code, in_force() == before) == (0, False)
    assert (run("calibrate", "--undo").code, in_force()) == (0, before)


@pytest.mark.parametrize(
    ("texts", "sign"),
    [
        (evasions(20), 'CHANGED New disguised words: "pr1ze" 20'),
        ([f"das ist doch nicht so schlimm {n}" for n in range(30)], "They are: de 30"),
    ],
)
def test_check_notices_drift(run, texts, sign):
    assert run("check", "--texts=clean").code == 0
    done = run("check", "--texts=new", new=[*traffic(100), *texts])
    assert (done.code, sign in done.out) == (3, True), done.out


def test_a_changed_function_is_noticed_by_check_and_at_load(
    run, function_bundle, monkeypatch, caplog
):
    monkeypatch.setattr(toy_filter, "TRIGGERS", [])
    done = run("check")
    assert (done.code, "The model has changed" in done.out) == (3, True)
    found = Detector.load(function_bundle, function=predict).detect(HARMLESS)
    assert (found.reason, found.label, found.action) == ("uncalibrated", "ham", "review")
    assert "The function has changed" in caplog.text


def test_a_function_that_was_down_at_load_is_compared_when_it_is_back(
    run, function_bundle, monkeypatch
):
    is_up = []
    guard = Detector.load(function_bundle, function=lambda texts: is_up[0] and predict(texts))
    is_up.append(True)
    monkeypatch.setattr(toy_filter, "TRIGGERS", ["desk"])
    assert [each.action for each in guard.detect_many([HARMLESS, "hello"])] == ["block", "review"]


def test_nothing_of_a_changed_function_is_reused(run, function_bundle, monkeypatch):
    scan = ("detect", "-i", "clean", "-o", "out.csv")
    assert run(*scan).code == 0
    monkeypatch.setattr(toy_filter, "TRIGGERS", ["table"])
    assert "another function" in run(*scan).err
    assert "Give --clean" in run("calibrate", "--fpr=0.1").err
    assert run("calibrate", "--clean=clean").code == 0
    words = load_calibration(Bundle.open(function_bundle), PROFILES["guard"]).words
    assert (words.triggers, run("check").code) == (["table"], 0)
    run("calibrate", "--undo")
    assert run("check").code == 3


def test_calibrating_again_keeps_the_rate_and_the_block(run, function_bundle):
    for rate in (["--fpr=0.02"], []):
        assert run("calibrate", "--clean=more", *rate, more=traffic(500 + len(rate))).code == 0
        guard = Detector.load(function_bundle, function=predict)
        assert (guard.false_alarm_rate, guard.block) == (0.02, ("spam",))


def test_a_refused_calibration_changes_nothing(run, tmp_path):
    (tmp_path / "few").write_text("\n".join([*FEW, *evasions(3)]))
    before = snapshot(tmp_path)
    assert "Nothing was changed" in run("calibrate", "--clean=few").err
    assert snapshot(tmp_path) == before


def test_check_fails_where_the_function_does_and_counts_no_alarm_for_it(run, monkeypatch):
    monkeypatch.setattr(toy_filter, "predict", lambda own: "boom" not in str(own) and predict(own))
    done = run("check", "--texts=new", new=[*traffic(20), *(f"boom {n}" for n in range(9))])
    assert (done.code, "FAILED  The classifier failed on 9 of 29" in done.out) == (1, True)


def test_a_few_uses_of_a_new_word_in_much_traffic_are_no_drift(run):
    done = run("check", "--texts=new", new=[*traffic(1500), *evasions(4)])
    assert (done.code, '"pr1ze" 4' in done.out) == (0, True)


def test_check_compares_a_bundle_with_its_source(bundles, guarded, tmp_path):
    assert clozeguard("check", "--bundle", bundles["int8"]).code == 0
    # This copy has no private folder to say where its model is.
    assert clozeguard("check", "--bundle", guarded).code == 1
    other = save_victim(tmp_path / "other", "bert")
    assert clozeguard("check", "--bundle", guarded, "--model", other).code == 3
