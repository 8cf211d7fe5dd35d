import json
import re
import shutil
import sys
from itertools import chain
from pathlib import Path
from unittest.mock import patch

import pytest

import toy_filter
from clozeguard import Detector, InputError
from clozeguard.bundle import Bundle
from clozeguard.bundle.calibration import load_calibration
from clozeguard.deadline import Deadline
from clozeguard.profiles import PROFILES
from clozeguard.text.fingerprints import digest
from clozeguard_export.attacks import kinds
from clozeguard_export.convert import staging
from clozeguard_export.measures import paired_gain, rate
from clozeguard_export.protect import checking, exporting, pacing, run
from clozeguard_export.protect.advice import advice
from clozeguard_export.protect.clock import Clock
from clozeguard_export.protect.findings import ALL_KINDS
from clozeguard_export.protect.task import hold_out
from helpers import ORDINARY, TESTS, clozeguard, private, shipped, snapshot, write_jsonl
from helpers import run as run_process
from toy_filter import DISGUISED, LABELS, PLAIN, endpoint, predict, traffic

EXAMPLES = TESTS.parent / "examples"
TEXTS = [f"{text} <script>" for text in traffic(200)]


@pytest.fixture(scope="module")
def protect(tmp_path_factory, mlm_folder):
    texts = tmp_path_factory.mktemp("traffic") / "texts.txt"
    texts.write_text("\n".join(TEXTS))

    def protect(model, out, *more):
        given = ("--texts", texts, "--mlm", mlm_folder, "--fpr", 0.1)
        # Unless a test sets --minutes, no step runs out of time, however slow the machine is.
        with patch.object(exporting, "_SENTENCES_A_TEXT", 1):
            return clozeguard("protect", model, *given, "-o", out, "--minutes=600", *more)

    return protect


@pytest.fixture(scope="module")
def protected(tmp_path_factory, protect):
    out = tmp_path_factory.mktemp("protected") / "bundle"
    done = protect("toy_filter:predict", out, "--labels=ham,spam", "--block=spam", "--volume=4321")
    assert done.code == 0, done.err
    return out


def figures(folder):
    return json.loads((folder / "report.json").read_text())


def test_a_function_gets_a_bundle_that_needs_it(protected):
    with pytest.raises(InputError, match="toy_filter:predict, and a bundle never imports code"):
        Detector.load(protected)
    for guard in (
        Detector.load(protected, function=predict),
        Detector.wrap(predict, LABELS, bundle=protected),
    ):
        assert (guard.detect(DISGUISED).repaired_text, guard.block) == (PLAIN, ("spam",))
    with pytest.raises(InputError, match="Give the same, or none"):
        Detector.wrap(predict, LABELS[::-1], bundle=protected)
    detect = ("detect", "--bundle", protected, "--json", DISGUISED)
    assert "--function" in clozeguard(*detect).err
    assert clozeguard(*detect, "--function=toy_filter:predict").rows[0]["verdict"] == "adversarial"


def test_a_function_is_asked_only_once_about_a_text_that_the_gate_clears(protected):
    calls = []
    guard = Detector.wrap(lambda texts: calls.extend(texts) or predict(texts), bundle=protected)
    calls.clear()
    found = guard.detect(text := "and it is in the table of the home")
    assert (found.ranked_by, found.decided_by, calls) == ("probe", "gate", [text])
    assert Bundle.open(protected).manifest.mlm.planted_examples > 0


def stored(folder):
    return load_calibration(Bundle.open(folder), PROFILES["guard"])


def test_the_report_is_on_texts_that_had_no_part_in_the_fit(protected):
    held_out, result = list(chain(*hold_out(TEXTS, [], 0.1).held_out)), figures(protected)
    evidence = stored(protected).evidence
    parts = [{row.digest for row in rows} for rows in (evidence.fitted, evidence.clean)]
    parts.append(set(map(digest, held_out)))
    assert sorted(chain(*parts)) == sorted(map(digest, TEXTS))
    found = Detector.load(protected, function=predict).detect_many(held_out)
    alarms, passing = (
        sum(each.verdict != "clean" for each in found),
        sum(each.label == "ham" for each in found),
    )
    for name, count in (("false_alarms", passing), ("false_alarms_of_all_texts", len(found))):
        assert (result[name]["count"], result[name]["share"]) == (count, alarms / count)
    assert result["attacks"]["Disguised words"]["caught"]["share"] > 0.8
    assert set(result["adaptive"]) == {"verdict", "score"}
    assert result["cost"]["no_exact"] is None


def test_the_threshold_is_from_the_scores_of_the_guard_that_ships(protected):
    found = Detector.load(protected, function=predict).detect_many(TEXTS)
    shipped = {digest(text): each.score for text, each in zip(TEXTS, found, strict=True)}
    fit = stored(protected)
    assert fit.swap_search
    assert fit.words.triggers
    assert [row.score for row in fit.evidence.clean] == [
        shipped[row.digest] for row in fit.evidence.clean
    ]


def protect_on(texts, tmp_path, protect, *more):
    (tmp_path / "texts.txt").write_text("\n".join(texts))
    given = ("--labels=ham,spam", "--block=spam", "--texts", tmp_path / "texts.txt", *more)
    done = protect("toy_filter:predict", tmp_path / "out", *given)
    assert done.code == 0, done.err
    return " ".join(done.out.split())


def test_with_no_attacks_to_learn_from_the_search_is_left_out(tmp_path, protect):
    texts = [*traffic(120)[1::2], *(text + " pr1ze" for text in traffic(160)[121::2])]
    assert "does not look for swapped words" in protect_on(texts, tmp_path, protect)
    assert stored(tmp_path / "out").swap_search is None


@pytest.mark.slow
def test_texts_to_attack_are_no_part_of_the_traffic(tmp_path, protect):
    passing, blocked = traffic(160)[1::2], traffic(160)[::2]
    said = protect_on(passing, tmp_path, protect)
    assert said.startswith("Not known to be worth deploying")
    assert "attacks on 20 texts or more, and there were 0" in said
    before = stored(tmp_path / "out").evidence.clean
    (tmp_path / "blocked.txt").write_text("\n".join(blocked))
    protect_on(passing, tmp_path, protect, "--attack-texts", tmp_path / "blocked.txt")
    after, result = stored(tmp_path / "out").evidence.clean, figures(tmp_path / "out")
    assert [row.digest for row in after] == [row.digest for row in before]
    assert result["false_alarms"] == result["false_alarms_of_all_texts"]
    assert (
        result["attacks"]["Typos"]["fooled"]["count"]
        == len(hold_out(passing, blocked, 0.1).held_out_to_attack)
        > 15
    )


@pytest.mark.slow
def test_plain_attacks_overrun_their_share_until_there_are_enough_for_advice(tmp_path, protect):
    (blocked := tmp_path / "blocked.txt").write_text("\n".join(traffic(160)[::2]))

    def share(self, share):
        return Deadline(0 if share == checking._PLAIN else 1e7)

    with patch.object(Clock, "share", share), patch.object(checking, "_FEWEST_FOOLED", 7):
        protect_on(traffic(160)[1::2], tmp_path, protect, "--attack-texts", blocked)
    assert figures(tmp_path / "out")["attacks"][ALL_KINDS]["gain_over_threshold"]["count"] == 7


def test_the_page_stands_alone_and_keeps_markup_as_text(protected):
    page = private(protected, "report.html").read_text()
    assert figures(protected)["advice"] in page
    assert "4,321 (yours)" in page
    assert "&lt;script&gt;" in page
    assert not any(part in page for part in ("<script", "src=", "href="))
    assert not list(protected.glob("protect.*"))


@pytest.mark.slow
def test_a_killed_run_goes_on_without_repeating_its_work(tmp_path, protect, protected):
    given = ("toy_filter:predict", tmp_path, "--labels=ham,spam", "--block=spam")
    with patch.object(pacing, "fit_guard", side_effect=KeyboardInterrupt):
        assert protect(*given).code != 0
    with private(tmp_path, "protect.journal").open("ab") as journal:
        journal.write(b'\n{"kind": "Syn')
    fit_texts, quick = set(hold_out(TEXTS, [], 0.1).calibrating), kinds.quick

    def only_held_out(trial, *sources):
        assert trial.text not in fit_texts
        return quick(trial, *sources)

    with (
        patch.object(run, "export", side_effect=AssertionError),
        patch.object(kinds, "quick", only_held_out),
    ):
        done = protect(*given)
    assert "Resuming" in done.err
    assert figures(tmp_path)["attacks"] == figures(protected)["attacks"]


def test_with_no_time_it_still_leaves_a_guard_and_says_what_is_unknown(
    tmp_path, protect, monkeypatch
):
    monkeypatch.setenv("CLOZEGUARD_ENDPOINT_KEY", "sesame")
    with endpoint() as (url, requests):
        done = protect(f"{url}/predict?token=secret", tmp_path, "--block=spam", "--minutes=0.01")
    assert done.out.startswith("Not known to be worth deploying"), done.err
    assert "cannot be hurried" in done.err
    assert {key for _, key, _ in requests} == {"Bearer sesame"}
    assert b"127.0.0.1" not in shipped(tmp_path)
    assert b"token=secret" not in shipped(tmp_path) + shipped(private(tmp_path, ""))
    assert Detector.load(tmp_path, function=predict).detect(DISGUISED).verdict == "adversarial"


@pytest.mark.parametrize(
    ("model", "more", "cause"),
    [
        (
            "absent/model",
            ["--fpr=0.005"],
            "200 distinct texts are too few for a false-alarm rate of 0.005. It takes at least 266",
        ),
        ("absent/model", ["--minutes=0"], "--minutes must be above 0"),
        ("absent/model", ["--side=first"], "--second-column"),
        ("toy_filter:absent", [], "Cannot import toy_filter:absent"),
        ("toy_filter:traffic", [], "raised TypeError"),
        ("toy_filter:predict", ["--block=spam"], "no label 'spam' to block. Choose from: 0, 1"),
    ],
)
def test_what_cannot_work_is_said_before_the_export(tmp_path, protect, model, more, cause):
    done = protect(model, tmp_path / "out", *more)
    assert (done.code, cause in done.err, (tmp_path / "out").exists()) == (1, True, False), done.err


@pytest.mark.parametrize(
    ("texts", "each", "caught", "free", "alarms", "expected"),
    [
        (100, 1, 80, 20, 2, (True, "Worth deploying: it catches 80%")),
        (100, 1, 80, 79, 2, (False, "Not worth deploying: it catches 80%")),
        (100, 1, 80, 20, 9, (False, "Not worth deploying: it flags too many")),
        (100, 1, 80, 20, 5, (True, "Worth deploying")),
        (2, 1, 2, 0, 2, (False, "Not worth deploying: only 0.5%")),
        (15, 1, 15, 0, 2, (None, "Not known to be worth deploying: attacks fooled")),
        (5, 4, 5, 0, 2, (None, "Not known to be worth deploying: attacks fooled")),
        (20, 1, 3, 0, 2, (None, "Not known to be worth deploying: it catches 15%")),
        (20, 4, 5, 0, 2, (None, "Not known to be worth deploying: it catches 25%")),
    ],
)
def test_it_says_when_the_guard_is_not_worth_it(texts, each, caught, free, alarms, expected):
    """`each` attacks fool the model on each of `texts`, and fare alike."""

    def of(count, total):
        return rate(at < count for at in range(total))

    pooled = {
        "fooled": of(texts * each, 400),
        "caught": of(caught, texts),
        "caught_by_threshold": of(free, texts),
        "gain_over_threshold": paired_gain([[free <= at < caught] * each for at in range(texts)]),
    }
    measured = {
        "attacks": {ALL_KINDS: pooled},
        "false_alarms": of(alarms, 250),
        "unchecked": of(0, 250),
        "adaptive": {},
    }
    is_worth_it, sentence = advice(measured, 0.01)
    assert (is_worth_it, sentence[: len(expected[1])]) == expected
    assert f"False alarms were {alarms / 250:.1%} of 250" in sentence


@pytest.mark.parametrize("sees", ["verdict", "score"])
@pytest.mark.slow
def test_an_adaptive_attack_counts_queries_with_and_without_the_guard(
    tmp_path, guarded, guard, sees
):
    (tmp_path / "texts.txt").write_text("\n".join(ORDINARY[:40]))
    attack = ("attack", "--bundle", guarded, "--recipe=deepwordbug", "-i", tmp_path / "texts.txt")
    done = clozeguard(*attack, "--sees", sees, "-o", tmp_path / "adaptive")
    assert "Without the guard" in done.out, done.err
    clozeguard(*attack, "-o", tmp_path / "plain")
    adaptive, plain = (
        {
            row["original"]: row
            for row in map(json.loads, (tmp_path / name).read_text().splitlines())
        }
        for name in ("adaptive", "plain")
    )
    assert all(row["queries_to_fool"] == plain[text]["queries"] for text, row in adaptive.items())
    assert {guard.detect(row["adversarial"]).verdict for row in adaptive.values()} == {"clean"}
    assert 0 < len(adaptive) < len(plain)
    other = "score" if sees == "verdict" else "verdict"
    assert "another sees" in clozeguard(*attack, "--sees", other, "-o", tmp_path / "adaptive").err


def test_the_scikit_learn_example():
    done = run_process(sys.executable, EXAMPLES / "scikit_learn.py")
    assert done.out.splitlines() == ["clean ham None", "adversarial ham claim your fr3e pr1ze"]


def test_the_remote_example():
    with toy_filter.endpoint() as (url, _):
        example = (EXAMPLES / "remote_endpoint.py", url, "ham,spam", "spam")
        done = run_process(sys.executable, *example, stdin=DISGUISED.encode())
    assert done.out == f"adversarial ham {PLAIN!r}\n"


@pytest.mark.slow
def test_the_hugging_face_example(tmp_path, victim_folder, mlm_folder):
    (tmp_path / "traffic.txt").write_text("\n".join(ORDINARY[:120]))
    example = (EXAMPLES / "hugging_face.py", victim_folder, "--texts=traffic.txt", "--fpr=0.1")
    posts = "\n".join(ORDINARY[120:130]).encode()
    done = run_process(sys.executable, *example, "--mlm", mlm_folder, stdin=posts, cwd=tmp_path)
    assert done.code == 0, done.err
    found = Detector.load(tmp_path / "my-bundle").detect_many(ORDINARY[120:130])
    assert [line.split()[:2] for line in done.out.splitlines()] == [
        [each.verdict, each.label] for each in found
    ]
    assert figures(tmp_path / "my-bundle")["fitting"]["attacks"] >= 20


@pytest.mark.parametrize("fpr", [0.05, 0.6])
def test_another_rate_gives_the_scores_that_the_guard_then_gives(protected, tmp_path, fpr):
    bundle = shutil.copytree(protected, tmp_path / "bundle")
    done = clozeguard(
        "calibrate", "--bundle", bundle, "--function=toy_filter:predict", "--fpr", fpr
    )
    assert done.code == 0, done.err
    found = Detector.load(bundle, function=predict).detect_many(TEXTS)
    scores = {digest(text): each.score for text, each in zip(TEXTS, found, strict=True)}
    assert any(stored(bundle).evidence.least_exits)
    for row in stored(bundle).evidence.clean:
        assert row.score == pytest.approx(scores[row.digest])


def test_the_report_can_be_forwarded_and_leaves_rows_to_train_on(protected):
    page = private(protected, "report.html").read_text()
    assert all(part in page for part in (figures(protected)["date"], "toy_filter:predict", "<svg"))
    visible = re.sub(r"</summary>.*?</details>", "", page, flags=re.DOTALL)
    assert ("prize" in page, "prize" in visible) == (True, False)
    rows = list(map(json.loads, private(protected, "training-rows.jsonl").read_text().splitlines()))
    assert len(rows) == figures(protected)["training_rows"] > 0
    assert all(row["label"] == "spam" and predict([row["text"]])[0][1] < 0.5 for row in rows)


def test_protect_outlasts_a_failure_uses_labels_and_keeps_feedback(
    protect, protected, tmp_path, monkeypatch
):
    bundle, calls = shutil.copytree(protected, tmp_path / "bundle"), iter(range(10**9))
    rows = [{"text": "bring the zorp", "should": "block", "meant": "bring the prize"}]
    given = ("--bundle", bundle, "--function=toy_filter:predict")
    assert clozeguard("feedback", write_jsonl(tmp_path / "rows.jsonl", rows), *given).code == 0
    monkeypatch.setattr(toy_filter, "predict", lambda t: 1 / 0 if next(calls) == 60 else predict(t))
    hidden = [f"{text} pr1ze" for text in traffic(80)[1::2]]
    labelled = [{"text": text, "bad": text in hidden} for text in (*TEXTS, *hidden)]
    more = ("--texts", write_jsonl(tmp_path / "texts.jsonl", labelled), "--label-column=bad")
    done = protect("toy_filter:predict", bundle, "--labels=ham,spam", "--block=spam", *more)
    assert done.code == 0, done.err
    first = figures(bundle)["labelled_abuse"]["rows"][0]
    assert first["guard"] > first["stricter"]
    assert figures(bundle)["advice"].startswith("Worth deploying on your own traffic")
    assert figures(bundle)["false_alarms"]["share"] < 0.1
    assert "What does it add on your own traffic?" in private(bundle, "report.html").read_text()
    assert Detector.load(bundle, function=predict).detect("a zorp for you").action == "review"


def test_the_bundle_holds_no_post_and_no_path(protected, mlm_folder):
    content = shipped(protected)
    assert [text for text in (*traffic(200), mlm_folder) if text.encode() in content] == []
    assert not private(protected, "draft").exists()


def test_a_rerun_keeps_the_block_and_the_rate_and_no_kill_leaves_less(
    protected, mlm_folder, tmp_path
):
    bundle = shutil.copytree(protected, tmp_path / "bundle")
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS[:150]))
    rerun = ("protect", "toy_filter:predict", "--texts", tmp_path / "texts.txt", "-o", bundle)
    rerun += ("--mlm", mlm_folder, "--minutes=0.01")
    before = snapshot(bundle)
    for owner, step in [(pacing.Pacer, "calibrate"), (run, "check"), (staging, "_exchange")]:
        with patch.object(owner, step, side_effect=KeyboardInterrupt):
            assert clozeguard(*rerun).code
        assert snapshot(bundle) == before
    with patch.object(Path, "rename", side_effect=AssertionError("It took two steps.")):
        done = clozeguard(*rerun)
    assert (done.code, "Resuming" in done.err, snapshot(bundle) != before) == (0, True, True)
    guard = Detector.load(bundle, function=predict)
    assert (guard.detect(PLAIN).action, guard.false_alarm_rate) == ("block", 0.1)
