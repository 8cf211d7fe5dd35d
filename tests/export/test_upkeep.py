"""Teaching a guard, calibrating it again, and checking it for change."""

import json

import pytest

import toy_filter
from clozeguard import Detection, Detector, Verdict
from clozeguard.calibrate.measures import evasions_among
from clozeguard.detection import Step
from helpers import clozeguard, snapshot
from serving import ready_for
from tiny_models import save_victim
from toy_filter import DISGUISED, predict, traffic

SLANG, MISSED = "the table at work is so fre3", "bring your zorp home"
ROWS = f"text,should,meant\n{SLANG},allow,\n{MISSED},Block,bring your voucher home\n"
NEW = ["your sister is fre3", "a small zorp before dinner", DISGUISED]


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


def actions(bundle):
    with Detector.load(bundle, function=predict) as guard:
        return [each.action for each in guard.detect_many(NEW)]


def test_feedback_carries_over_survives_calibrating_and_can_be_undone(run, function_bundle):
    assert actions(function_bundle) == (before := ["review", "allow", "review"])
    done = run("feedback", "rows", "--format=csv", rows=[ROWS, "a text,maybe,"])
    assert (done.code, "line 5: `should` must be" in done.err) == (0, True)
    assert '"zorp" reads as "voucher"' in done.out
    assert done.out.count("0 of 1") == done.out.count("1 of 1") == 2
    assert run("calibrate", "--clean=clean", "--fpr=0.05").code == 0
    assert actions(function_bundle) == ["allow", "review", "review"]
    assert run("feedback", "--undo").code == 0
    assert actions(function_bundle) == before
    assert "no feedback to undo" in run("feedback", "--undo").err


def test_a_running_server_takes_feedback_in(run, function_bundle):
    with ready_for(predict, function_bundle) as client:

        def served():
            return [each["action"] for each in client.post("/detect", json={"inputs": NEW}).json()]

        assert served() == ["review", "allow", "review"]
        run("feedback", "rows", "--format=csv", rows=[ROWS])
        assert served() == ["allow", "review", "review"]
        (function_bundle / "feedback.json").write_text("{")
        assert served() == ["allow", "review", "review"]


def evasions(count):
    return [f"{text} pr1ze" for text in traffic(2 * count)[1::2]]


def test_evasions_in_the_traffic_are_set_aside_and_raise_no_threshold(run, function_bundle):
    before = Detector.load(function_bundle, function=predict).threshold
    done = run("calibrate", "--clean=mixed", "--fpr=0.05", mixed=[*traffic(400), *evasions(60)])
    assert (done.code, "set-aside.jsonl" in done.out + done.err) == (0, True)
    assert Detector.load(function_bundle, function=predict).threshold == before
    listed = map(json.loads, (function_bundle / "set-aside.jsonl").read_text().splitlines())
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
    assert "Pass --force" in run(*given, few=traffic(50)).err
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
    Detector.load(function_bundle, function=predict)
    assert "The function has changed" in caplog.text


def test_check_compares_a_bundle_with_its_source(guarded, tmp_path):
    assert clozeguard("check", "--bundle", guarded).code == 0
    other = save_victim(tmp_path / "other", "bert")
    assert clozeguard("check", "--bundle", guarded, "--model", other).code == 3
