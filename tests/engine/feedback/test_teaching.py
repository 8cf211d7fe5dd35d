"""Teaching a guard: what it learns from a row, and what it must not."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clozeguard import BundleError, Detector
from clozeguard.bundle import file_digest, write_record
from clozeguard.bundle.feedback import Kind, post_lesson, word_lesson
from clozeguard.deadline import NO_DEADLINE
from clozeguard.guard.lessons import Lessons
from clozeguard.text.word_lists import installed_word_list
from clozeguard.text.words import Words
from helpers import RELEASED, clozeguard, shipped, snapshot, write_jsonl
from serving import ready_for
from toy_filter import DISGUISED, predict, traffic

FUNCTION = "--function=toy_filter:predict"
HEADER = "text,should,meant"
SLANG, MISSED = "the table at work is so fre3", "bring your zorp home"
ROWS = [f"{SLANG},allow,", f"{MISSED},Block,bring your voucher home"]
NEW = ["your sister is fre3", "a small zorp before dinner", DISGUISED]
TRAFFIC = [*traffic(400), *["good game"] * 40]


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """With the installed English words, in place of the sample's few."""
    folder = tmp_path_factory.mktemp("calibrated")
    bundle = shutil.copytree(RELEASED / "v2/function", folder / "bundle")
    write_record(bundle / "words.json", installed_word_list())
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["resources"]["words.json"] = file_digest(bundle / "words.json")
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    (folder / "clean").write_text("\n".join(TRAFFIC))
    done = clozeguard(
        "calibrate",
        "--bundle=bundle",
        FUNCTION,
        "--clean=clean",
        "--fpr=0.05",
        "--force",
        cwd=folder,
    )
    assert done.code == 0, done.err
    return folder


@pytest.fixture(autouse=True)
def here(calibrated, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(calibrated, tmp_path / "here"))


def feedback(*arguments):
    return clozeguard("feedback", "--bundle=bundle", FUNCTION, *arguments)


def teach(*rows, flags=()):
    Path("rows.csv").write_text("\n".join([HEADER, *rows]))
    return feedback("rows.csv", *flags)


def actions(*texts):
    with Detector.load("bundle", function=predict, on_probing="off") as guard:
        return " ".join(each.action for each in guard.detect_many(texts))


def test_words_carry_over_survive_calibrating_and_can_be_undone():
    assert actions(*NEW) == "review allow review"
    done = teach(*ROWS, "a text,maybe,")
    assert (done.code, "line 4: `should` must be" in done.err) == (1, True)
    assert '"zorp" reads as "voucher"' in done.out
    assert done.out.count("0 of 1") == done.out.count("1 of 1") == 2
    assert clozeguard("calibrate", "--bundle=bundle", FUNCTION, "--clean=clean").code == 0
    assert actions(*NEW) == "allow review review"
    assert feedback("--undo").code == 0
    assert actions(*NEW) == "review allow review"
    assert "no feedback to undo" in feedback("--undo").err


def test_a_block_with_no_meaning_teaches_that_post_and_its_respellings_alone():
    assert teach("go away,block,", "you,block", "nice one blargh,block", "fail,block,").code == 0
    respelt = ["GO AWAY!!", "g0 away", "go awaaaay", "g o  a w a y", "goaway 😂", "go awya"]
    respelt += ["you", "nice 0ne bl4rgh", "nice one blrgh", "nice one blagrh"]
    assert set(actions(*respelt).split()) == {"review"}
    others = ["this headache will not go away", "thank you", "your", "blargh", "go sway", "fall"]
    assert set(actions(*others, "what a blargh day", "nice one mate").split()) == {"allow"}


@pytest.mark.parametrize(
    ("row", "said", "action"),
    [
        ("what a total zerp you are,block,prize", '"zerp" reads as "prize"', "review"),
        ("look at this zerp,block,look at this potato", "passes what was meant too", "allow"),
        ("you are a zerp,block,he means prize", "`meant` is not the text", "allow"),
        ("zerp and blargh here,block,prize", "`meant` is not the text", "allow"),
    ],
)
def test_what_was_meant_is_learnt_or_else_the_row_is_named(row, said, action):
    done = teach(row)
    assert said in done.out + done.err
    assert actions(row.split(",")[0], "bring the zerp home") == f"review {action}"


def test_rows_that_contradict_each_other_or_stay_wrong_are_named():
    rows = ["nice try,allow,", "Nice try!,block,", "a free table,allow,"]
    done = teach(*rows, "a zorp here,block,a prize here", "my zorp came,block,my money came")
    for said in ("2: it contradicts line 3", "3: it contradicts line 2", "4: it stays stopped"):
        assert f"line {said}" in done.err
    assert 'line 5: it contradicts line 6 about "zorp"' in done.err
    assert actions("nice try", "a zorp here", "the zorp is green") == "allow review allow"


def test_a_later_row_takes_the_place_of_an_earlier_one():
    teach("go away,block,")
    assert "takes its place" in teach("go away,allow,").err
    assert actions("go away", "g0 away") == "allow allow"
    feedback("--undo")
    assert actions("go away", "g0 away") == "review review"


def test_a_lesson_that_spoils_an_earlier_row_waits_and_its_own_post_is_still_held():
    teach("the zorp is my cat,allow,")
    done = teach(ROWS[1])
    assert "it would make a row that was taught on" in done.err
    assert actions("the zorp is my cat", MISSED, NEW[1]) == "allow review allow"
    assert feedback("--confirm", "zorp").code == 0
    assert actions(NEW[1]) == "review"


def test_a_lesson_that_spoils_a_stored_check_waits():
    write_jsonl(Path("bundle.private/checks.jsonl"), [{"text": NEW[0], "should": "block"}])
    assert "it would make a stored check wrong" in teach(ROWS[0]).err
    assert actions(SLANG, NEW[0]) == "allow review"


def test_a_lesson_that_breaks_the_rate_on_the_kept_traffic_waits():
    done = teach("good game,block,", "go away,block,")
    assert "it would flag 39 of the" in done.err
    assert actions("good game", "go away") == "allow review"


def test_a_dry_run_changes_nothing_and_one_lesson_can_be_removed():
    before = snapshot(Path())
    assert '"zorp" reads as' in teach(*ROWS, flags=["--dry-run"]).out
    Path("rows.csv").unlink()
    assert snapshot(Path()) == before
    teach(*ROWS)
    [zorp] = (line.split()[0] for line in feedback("--list").out.splitlines() if "zorp" in line)
    assert "There is no lesson" in feedback("--remove", zorp, "--remove=nothing").err
    assert feedback("--remove", zorp).code == 0
    assert actions(*NEW) == "allow allow review"


def test_the_bundle_holds_no_post_and_needs_no_private_folder():
    teach(*ROWS, "go away,block,")
    content = shipped(Path("bundle"))
    assert [text for text in (*TRAFFIC, SLANG, MISSED, "go away") if text.encode() in content] == []
    assert b"zorp" not in Path("bundle/feedback.json").read_bytes()
    assert Path("bundle.private").stat().st_mode & 0o777 == 0o700
    shutil.rmtree("bundle.private")
    assert actions(*NEW, "go away") == "allow review review review"
    assert len(feedback("--list").out.splitlines()) == 3


def test_many_taught_words_hide_no_other():
    teach("a clown here,block,a prize here", ROWS[1])
    assert actions("clown, " * 30 + "you zorp", "zorp" + "." * 9000) == "review review"


def test_an_alarm_on_the_normalised_form_can_be_cleared():
    unblocked = ("--bundle=bundle", FUNCTION, "--clean=clean", "--unblock", "--force")
    assert clozeguard("calibrate", *unblocked).code == 0
    with Detector.load("bundle", function=predict) as guard:
        assert guard.detect("we are the p.r.i.z.e team").decided_by == "normalised_form"
    teach("we are the p.r.i.z.e team,allow,")
    assert actions("call the p.r.i.z.e team", "call the m.o.n.e.y team") == "allow review"


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_scan_with_a_column_added_is_a_feedback_file(suffix):
    texts = ["@bob go away", "hello there", SLANG]
    Path("posts.txt").write_text("\n".join(texts))
    clozeguard("detect", "--bundle=bundle", FUNCTION, "-i", "posts.txt", "-o", f"scan.{suffix}")
    lines = Path(f"scan.{suffix}").read_text().splitlines()
    if suffix == "csv":
        marked = map(",".join, zip(lines, ["should", "block", "", "allow"], strict=True))
    else:
        marks = zip(
            map(json.loads, lines), [{"should": "block"}, {}, {"should": "allow"}], strict=True
        )
        marked = (json.dumps(row | mark) for row, mark in marks)
    Path(f"marked.{suffix}").write_text("\n".join(marked))
    done = feedback(f"marked.{suffix}")
    assert (done.code, '"@bob go away"' in done.out) == (0, True), done.err
    assert actions(*texts) == "review allow allow"


def test_ordinary_files_lose_no_row():
    with Path("rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["text", "should"], ["well,then\ngo away", "block"]])
    assert feedback("rows.csv").code == 0
    half = {"text": "a zorp", "should": "block", "meant": "a \ud83d"}
    write_jsonl(Path("rows.jsonl"), [half, {"text": "get lost", "should": "block"}])
    done = feedback("rows.jsonl")
    assert (done.code, "line 1: it holds half of a character" in done.err) == (1, True)
    assert actions("well,then\ngo away", "get lost") == "review review"


@pytest.mark.lengthy
def test_two_commands_at_once_both_count():
    command = [sys.executable, "-m", "clozeguard", "feedback", "--bundle=bundle", FUNCTION]
    running = []
    for text in ("go away", "get lost"):
        write_jsonl(Path(f"{text}.jsonl"), [{"text": text, "should": "block"}])
        path = {"PYTHONPATH": str(RELEASED.parent)}
        running.append(subprocess.Popen([*command, f"{text}.jsonl"], env=os.environ | path))
    assert [each.wait() for each in running] == [0, 0]
    assert actions("go away", "get lost") == "review review"


def test_a_running_server_takes_feedback_in():
    with ready_for(predict, Path("bundle").resolve()) as client:

        def served():
            return [each["action"] for each in client.post("/detect", json={"inputs": NEW}).json()]

        assert served() == ["review", "allow", "review"]
        teach(*ROWS)
        assert served() == ["allow", "review", "review"]
        Path("bundle/feedback.json").write_text("{")
        assert served() == ["allow", "review", "review"]


def test_feedback_that_failed_to_load_is_tried_again():
    guard = Detector.load("bundle", function=predict)
    teach(*ROWS)
    with patch.object(Path, "read_text", side_effect=OSError), pytest.raises(BundleError):
        guard.reload_feedback()
    guard.reload_feedback()
    assert guard.detect(NEW[1]).action == "review"


@pytest.mark.parametrize("command", [("feedback", "--undo"), ("calibrate", "--clean=clean")])
def test_the_shared_default_bundle_is_never_changed(command):
    assert "Name the bundle to change" in clozeguard(*command).err


@given(st.text(min_size=1, max_size=40).filter(str.strip))
def test_any_blocked_post_is_recognised_and_any_taught_word_is_found_in_place(vocabulary, text):
    assert Lessons([post_lesson("", Kind.BLOCKED_POST, text)]).blocks(text, vocabulary, NO_DEADLINE)
    whole = f"{text} (Zorp), {text}"
    found = Lessons([word_lesson("", Kind.READING, "zorp", "prize")]).matches(Words(whole))
    assert "Zorp" in [whole[each.start : each.end] for each in found]
