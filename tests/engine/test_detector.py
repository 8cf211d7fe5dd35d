import math
import sys
from contextlib import contextmanager

import pytest

from clozeguard import Detector, InputError
from helpers import SENTENCES, run


def test_other_settings_are_scored_but_not_judged(tiny):
    detection = Detector.load(tiny, "gradmlmd", k=2).detect(SENTENCES[0])
    assert (detection.verdict, detection.reason) == ("unchecked", "uncalibrated")
    assert detection.threshold is None
    assert detection.score is not None


def test_a_given_threshold_replaces_the_calibration(tiny):
    found = Detector.load(tiny, "gradmlmd", threshold=1).detect_many(SENTENCES)
    assert {(detection.verdict, detection.threshold) for detection in found} == {("clean", 1)}


def test_a_deadline_that_has_passed_leaves_the_text_unchecked(detector):
    detection = detector.detect(SENTENCES[0], deadline_ms=0)
    assert (detection.verdict, detection.reason, detection.score) == ("unchecked", "deadline", None)
    assert detector.detect(SENTENCES[0], deadline_ms=1e6) == detector.detect(SENTENCES[0])


def test_a_deadline_stops_a_running_graph_and_keeps_the_label(tiny, monkeypatch):
    detector = Detector.load(tiny, "gradmlmd")
    expected = detector.detect(SENTENCES[0])
    started = []

    @contextmanager
    def fires_in_second_run(_deadline, stop):
        started.append(stop)
        if len(started) == 2:
            stop()
        yield

    monkeypatch.setattr("clozeguard.runtime.cpu.stopping_at", fires_in_second_run)
    detection = detector.detect(SENTENCES[0], deadline_ms=1e6)
    assert (detection.reason, detection.label) == ("deadline", expected.label)
    assert detector.detect(SENTENCES[0]) == expected


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"profile": "fast"}, "no profile 'fast'"),
        ({"r": 0}, "r must be"),
        ({"r": 1.5}, "r must be"),
        ({"r": math.nan}, "r must be"),
        ({"k": 0}, "k must be"),
        ({"k": 1.5}, "k must be"),
        ({"profile": "gradmlmd", "k": 10**6}, "masked model has"),
        ({"threads": 0}, "threads must be"),
        ({"device": "tpu"}, "'tpu' is not supported"),
        ({"threshold": math.nan}, "threshold must be"),
    ],
)
def test_a_bad_setting_is_named(tiny, setting, message):
    with pytest.raises(InputError, match=message):
        Detector.load(tiny, **setting)


def test_a_string_is_not_taken_for_a_list_of_letters(detector):
    with pytest.raises(InputError, match="call detect"):
        detector.detect_many("one text")


def test_the_engine_loads_no_heavy_library_and_opens_no_socket(tiny, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    script = """
import os, sys
events = []
def audit(event, arguments):
    if event.startswith("socket.") or event == "import" and arguments[0] == "onnxruntime":
        events.append((event, os.environ.get("ORT_DISABLE_TELEMETRY")))
sys.addaudithook(audit)
from clozeguard import Detector
Detector.load(sys.argv[1], "gradmlmd").detect("a lovely film")
print(events, {"torch", "transformers", "onnx", "huggingface_hub"} & set(sys.modules))
"""
    done = run(sys.executable, "-c", script, tiny)
    assert done.out == "[('import', '1')] set()\n", done.err
