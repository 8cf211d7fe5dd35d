import json
import subprocess
import sys

import pytest

from clozeguard.runtime.cuda.requirements import GPU_WHEEL, installed_wheels
from helpers import SENTENCES, as_json, clozeguard, clozeguard_process, write_jsonl


@pytest.fixture
def detect(tiny):
    def detect(*arguments, **options):
        shared = ("detect", "--bundle", tiny, "--profile=gradmlmd", "--device=cpu")
        return (clozeguard_process if options else clozeguard)(*shared, *arguments, **options)

    return detect


@pytest.mark.lengthy
def test_every_way_in_gives_the_librarys_results_in_order(detect, detector, tmp_path):
    texts = SENTENCES * 3
    expected = list(map(as_json, detector.detect_many(texts)))
    lines = tmp_path / "texts.txt"
    lines.write_text("  \n".join(texts))
    rows = write_jsonl(tmp_path / "texts.jsonl", [{"body": text} for text in texts])
    for done in (
        detect("--json", *texts),
        detect("--json", stdin=lines.read_bytes()),
        detect("--json", "--input", lines),
        detect("--json", "--input", rows, "--column", "body"),
        detect("--json", "--format", "jsonl", "--column", "body", stdin=rows.read_bytes()),
    ):
        assert (done.code, done.err, done.rows) == (0, "", expected)


def test_people_see_the_verdict_label_suspects_and_refills(detect, detector):
    text = max(SENTENCES, key=lambda text: detector.detect(text).score)
    detection = detector.detect(text)
    suspect = next(keyword for keyword in detection.keywords if keyword.flips)
    out = detect(text).out
    assert out.startswith(f"ADVERSARIAL  label {detection.label} ")
    assert f"[{suspect.word}]" in out
    assert f"{suspect.word} -> {suspect.refills[0]}" in out


@pytest.mark.lengthy
def test_control_characters_and_markup_stay_text(detect):
    text = "\x1b]0;title\x07 [bold]loud[/nothing] :smile: \u202egnp.exe\rCLEAN"
    out = detect("--threshold", "1", "-r", "0.01", text, env={"FORCE_COLOR": "1"}).out
    for shown in (r"\x1b]0;title\x07", "[bold]loud[/nothing]", ":smile:", r"\u202egnp.exe"):
        assert shown in out
    assert not {"\x07", "\u202e", "\r"} & set(out)


@pytest.mark.lengthy
def test_a_terminal_that_lacks_a_letter_gets_an_escape(detect):
    done = detect("café", env={"PYTHONIOENCODING": "ascii"})
    assert (done.code, "caf\\xe9" in done.out) == (0, True)


def test_a_bad_row_keeps_its_place_and_fails_the_command(detect, tmp_path):
    path = write_jsonl(tmp_path / "t.jsonl", [{"text": "one"}, {"text": 2}, {"text": "\ud800"}])
    done = detect("--json", "--input", path)
    assert [row["reason"] for row in done.rows] == [None, "invalid_text", "invalid_text"]
    assert (done.code, done.err) == (1, f"{path}, line 2: the field 'text' is not a string.\n")


@pytest.mark.lengthy
def test_a_pipe_gets_each_answer_before_it_writes_the_next(tiny):
    command = [sys.executable, "-m", "clozeguard", "detect", "--json", "--bundle", tiny]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for words in (1, 2):
            process.stdin.write(b"film " * words + b"\n")
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["word_count"] == words


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--input", "absent.txt"], "Cannot read absent.txt"),
        (["--profile", "fast", "text"], "no profile 'fast'"),
        (["--bundle", "absent", "text"], "absent is not a folder"),
    ],
)
def test_an_error_is_one_line_on_stderr(detect, arguments, cause):
    done = detect(*arguments)
    assert (done.code, done.out, done.err.count("\n")) == (1, "", 1)
    assert cause in done.err


@pytest.mark.skipif(GPU_WHEEL in installed_wheels(), reason="is about the CPU wheel")
def test_the_cpu_wheel_refuses_cuda_and_auto_says_so(detect, tiny):
    done = detect("--device", "cuda", "a film")
    assert (done.code, done.err.count("\n")) == (1, 1)
    assert "is the CPU wheel" in done.err
    assert detect("--device", "auto", "a film").err == "Running on the CPU.\n"
    done = clozeguard("doctor", "--bundle", tiny)
    assert done.code == 0
    for shown in ("onnxruntime 1.", "CPUExecutionProvider", "Threads", "CPU wheel", "is whole"):
        assert shown in done.out
