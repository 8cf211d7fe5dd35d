"""Whatever befalls the guard, the label and the block stand, and nothing unread passes."""

import asyncio
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from clozeguard import Detector, DeviceError, InputError
from clozeguard.deadline import Deadline
from clozeguard.moderation.moderator import Moderator
from clozeguard.moderation.policy import Policy
from helpers import ORDINARY, run
from serving import detect, ready_for, wait_until
from toy_filter import DISGUISED, HARMLESS, LABELS, PLAIN, predict

PADDING = "Please bring the small green table home before dinner. " * 12


def wrap(function=predict, block=("spam",), **options):
    return Detector.wrap(function, LABELS, block, **options)


def reading_only(words):
    return lambda texts: predict([" ".join(text.split()[words]) for text in texts])


@pytest.mark.parametrize("milliseconds", [0, 1])
def test_no_deadline_costs_a_label_or_a_block(milliseconds):
    guard = wrap(actions={"deadline": "allow"})
    found = guard.detect_many([PLAIN, f"{PLAIN} {PADDING * 100}", HARMLESS], milliseconds)
    assert [each.action for each in found] == ["block", "block", "allow"]
    assert [each.label for each in found] == ["spam", "spam", "ham"]


def test_a_bundle_and_its_server_keep_the_block_too(blocking, function_bundle):
    with Detector.load(blocking) as guard:
        whole, hurried = (guard.detect_many(ORDINARY[:40], limit) for limit in (None, 0))
    assert {each.action for each in hurried} == {"block", "review"}
    assert [(e.label, e.action == "block") for e in hurried] == [
        (each.label, each.action == "block") for each in whole
    ]
    with ready_for(predict, function_bundle) as client:
        found = detect(client, [PLAIN, DISGUISED], deadline_ms=0).json()
    assert [(each["action"], each["label"]) for each in found] == [
        ("block", "spam"),
        ("review", "ham"),
    ]


def test_settings_with_no_calibration_still_block(blocking):
    with Detector.load(blocking, "gradmlmd", k=2) as guard:
        found = guard.detect_many(ORDINARY[:40])
    assert {(each.label == "spam", each.action) for each in found} == {
        (True, "block"),
        (False, "review"),
    }


@pytest.mark.parametrize("block", [["spam"], []])
@pytest.mark.parametrize("message", [PLAIN, DISGUISED, f"{DISGUISED}. {PADDING}"])
@pytest.mark.parametrize("is_first", [False, True])
def test_what_lies_past_a_window_is_never_allowed(block, message, is_first):
    guard = wrap(reading_only(slice(-70, None) if is_first else slice(70)), block)
    text = f"{message}. {PADDING}" if is_first else f"{PADDING}{message}"
    assert guard.detect(text).action == "review"
    assert guard.detect(PADDING * 2).action == "allow"


def test_the_unread_passage_is_named_and_nobody_is_accused():
    found = wrap(reading_only(slice(70)), []).detect(f"{PADDING}{PLAIN}")
    assert (found.verdict, found.reason, found.original_label) == ("unchecked", "truncated", "spam")
    assert f'did not read as far as "{PLAIN}"' in found.explanation


def test_a_function_that_reads_it_all_is_not_taken_to_stop():
    assert wrap(block=[]).detect(f"{PLAIN}. {PADDING}").verdict == "clean"


@pytest.mark.parametrize("profile", ["gradmlmd", "mlmd"])
def test_the_papers_profiles_keep_their_score_and_call_no_cut_text_clean(tiny, profile):
    with Detector.load(tiny, profile, threshold=1) as guard:
        found = guard.detect(PADDING)
    assert (found.reason, found.action, 0 <= found.score <= 1) == ("truncated", "review", True)


@pytest.mark.parametrize("sender", [np.int64(7), np.uint8(7), np.float64(7), "7"])
def test_any_kind_of_whole_number_is_the_same_sender(sender):
    guard = wrap()
    guard.detect(PLAIN, sender=7)
    assert guard.detect(PLAIN.replace("prize", "pze"), sender=sender).second_try
    assert not guard.detect(PLAIN.replace("prize", "pze"), sender=float("nan")).second_try


async def predict_later(texts):
    return predict(texts)


class Client:
    async def __call__(self, texts):
        return predict(texts)


@pytest.mark.parametrize(
    "function", [predict_later, partial(predict_later), Client(), lambda own: predict_later(own)]
)
def test_an_async_function_is_refused_with_the_cure(function):
    with pytest.raises(InputError, match="is async"):
        wrap(function).detect(HARMLESS)
    assert wrap(lambda texts: asyncio.run(function(texts))).detect(PLAIN).action == "block"


def test_closing_waits_for_a_call_under_way():
    entered, free = threading.Event(), threading.Event()
    guard = wrap(lambda texts: (entered.set(), free.wait(), predict(texts))[-1])
    with ThreadPoolExecutor() as pool:
        call = pool.submit(guard.detect, DISGUISED)
        entered.wait()
        closing = pool.submit(guard.close)
        wait_until(lambda: guard._calls._is_closed)
        assert not closing.done()
        free.set()
    assert call.result().verdict == "adversarial"
    with pytest.raises(DeviceError, match="closed"):
        guard.detect(HARMLESS)


def run_program(bundle, lines):
    start = (
        f"import os, sys, clozeguard\nd = clozeguard.Detector.load({str(bundle)!r}, threads=2)\n"
    )
    return run(sys.executable, "-c", start + lines, timeout=120)


@pytest.mark.parametrize("ending", ["d.close()", "pass"])
@pytest.mark.lengthy
def test_a_forked_child_answers_and_exits(guarded, ending):
    done = run_program(
        guarded,
        f"before = d.detect_many({ORDINARY[:5]})\n"
        "if child := os.fork():\n"
        "    print(os.waitpid(child, 0)[1])\n"
        f"print(d.detect_many({ORDINARY[:5]}) == before, flush=True)\n{ending}",
    )
    assert (done.code, done.out.split()) == (0, ["True", "0", "True"]), done.err


@pytest.mark.lengthy
def test_a_child_answers_whatever_its_parent_was_doing(guarded):
    done = run_program(
        guarded,
        "import signal, threading\n"
        f"work = lambda: d.detect_many({ORDINARY[:3]})\n"
        "threading.Thread(target=lambda: any(iter(lambda: not work(), 1)), daemon=True).start()\n"
        "for _ in range(25):\n"
        "    if not (child := os.fork()):\n"
        "        signal.alarm(20), work(), os._exit(0)\n"
        "    if os.waitpid(child, 0)[1]:\n"
        "        os._exit(1)\n"
        "os._exit(0)",
    )
    assert done.code == 0, done.err


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux lists a process's mappings.")
@pytest.mark.lengthy
def test_a_loaded_bundle_may_be_written_over(guarded, tmp_path):
    live = shutil.copytree(guarded, tmp_path / "live")
    assert (live / "victim.weights").stat().st_size
    done = run_program(
        live,
        f"before = d.detect_many({ORDINARY[:5]})\n"
        f"for file in __import__('pathlib').Path({str(live)!r}).glob('*.*'):\n"
        "    file.write_bytes(b'')\n"
        f"print(d.detect_many({ORDINARY[:5]}) == before)",
    )
    assert (done.code, done.out) == (0, "True\n"), done.err


def test_a_second_try_that_there_is_no_time_to_look_for_is_not_allowed():
    guard = wrap()
    moderator = Moderator(Policy(block=["spam"]), {})
    moderator.decide(guard.detect(PLAIN), PLAIN, "ann")
    clean = guard.detect(HARMLESS)
    assert moderator.decide(clean, HARMLESS, "ann").action == "allow"
    late = moderator.decide(clean, HARMLESS, "ann", Deadline(0))
    assert (late.action, late.reason) == ("review", "deadline")


def test_a_decoy_in_the_window_excuses_no_label_past_it():
    def by_share(texts):
        read = [text.lower().replace(".", "").split()[:70] for text in texts]
        shares = [words.count("loser") / max(len(words), 1) for words in read]
        return [[0.01, 0.01 + 0.8 * share / (share + 0.1)] for share in shares]

    guard = Detector.wrap(by_share, ["threat", "insult"], head="sigmoid")
    text = f"What a loser. {PADDING}"
    assert guard.detect(text).action == "allow"
    found = guard.detect(f"{text}You l o s e r.")
    assert (found.action, found.reason) == ("review", "truncated")
