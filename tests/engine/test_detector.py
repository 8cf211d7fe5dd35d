import json
import math
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from clozeguard import Detector, InputError, Queries, Verdict
from helpers import SENTENCES, run
from tiny_models import LABELS

LONG_TEXT = " ".join(SENTENCES * 3)


@pytest.mark.parametrize(("r", "k"), [(1, 3), (0.3, 3), (0.3, 1), (0.55, 7), (0.01, 2)])
def test_fp32_scores_equal_the_pytorch_reference(bundles, reference, r, k):
    texts = [*SENTENCES, LONG_TEXT]
    expected = [
        (reference.mlmd(text, k) if r == 1 else reference.gradmlmd(text, r, k)).score
        for text in texts
    ]
    found = Detector.load(bundles["fp32"], "gradmlmd", r=r, k=k).detect_many(texts)
    assert [detection.score for detection in found] == expected
    assert len(set(expected)) > 2


def test_a_detection_explains_its_own_score(detector):
    found = detector.detect_many(SENTENCES)
    for text, detection in zip(SENTENCES, found, strict=True):
        words = len(text.split())
        importances = [keyword.importance for keyword in detection.keywords]
        assert importances == sorted(importances, reverse=True)
        assert len(importances) == math.ceil(3 * words / 10)
        assert detection.label in LABELS
        labels = [label for keyword in detection.keywords for label in keyword.refill_labels]
        assert detection.score == sum(label != detection.label for label in labels) / (words * 3)
        assert (detection.verdict == "adversarial") == (detection.score > 0.1)
        assert json.loads(json.dumps(detection.to_dict()))["verdict"] == detection.verdict
    assert {detection.verdict for detection in found} == {Verdict.CLEAN, Verdict.ADVERSARIAL}


@pytest.mark.parametrize("profile", ["mlmd", "gradmlmd"])
def test_an_int8_bundle_gives_the_full_precision_answer(bundles, profile):
    int8, fp32 = (
        Detector.load(bundles[name], profile).detect_many(SENTENCES) for name in ("int8", "fp32")
    )
    assert [found.label for found in int8] == [found.label for found in fp32]
    assert [found.confidence for found in int8] == pytest.approx(
        [found.confidence for found in fp32], abs=1e-6
    )


def test_each_stage_is_one_batch_and_queries_count_its_rows(detector, batches):
    queries = detector.detect(SENTENCES[1]).queries
    assert [len(rows) for rows in batches] == [1, 4, queries.victim]
    assert queries == Queries(victim=queries.victim, mlm=4, gradient=1)


def test_mlmd_masks_every_word_in_order_without_a_gradient(bundles, batches):
    detection = Detector.load(bundles["int8"], "mlmd").detect(SENTENCES[0])
    assert [keyword.word for keyword in detection.keywords] == SENTENCES[0].split()
    assert detection.queries == Queries(victim=1 + len(batches[-1]), mlm=6, gradient=0)


def test_no_row_is_sent_twice(bundles, batches):
    # With the whole vocabulary, the word itself is a refill, and many refills read alike.
    k = json.loads((bundles["int8"] / "manifest.json").read_text())["mlm"]["vocabulary_size"]
    first, second = Detector.load(bundles["int8"], "gradmlmd", k=k).detect_many(["a", "a"])
    rows = [row for batch in batches for row in batch]
    assert "a" in first.keywords[0].refills
    assert len(rows) == len(set(rows)) == 2 + first.queries.victim
    assert first.queries.victim < k
    assert first == second


@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_a_result_does_not_depend_on_its_company(bundles, precision):
    detector = Detector.load(bundles[precision], "gradmlmd")
    alone = [detector.detect(text) for text in SENTENCES]
    assert detector.detect_many(SENTENCES * 3) == alone * 3
    assert [detector.detect_many([LONG_TEXT, text])[1] for text in SENTENCES] == alone
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(detector.detect, SENTENCES * 16)) == alone * 16


def test_other_settings_are_scored_but_not_judged(bundles):
    detection = Detector.load(bundles["int8"], "gradmlmd", k=2).detect(SENTENCES[0])
    assert (detection.verdict, detection.reason) == ("unchecked", "uncalibrated")
    assert detection.threshold is None
    assert detection.score is not None


def test_a_given_threshold_replaces_the_calibration(bundles):
    found = Detector.load(bundles["int8"], "gradmlmd", threshold=1).detect_many(SENTENCES)
    assert {(detection.verdict, detection.threshold) for detection in found} == {("clean", 1)}


def test_a_deadline_that_has_passed_leaves_the_text_unchecked(detector):
    detection = detector.detect(SENTENCES[0], deadline_ms=0)
    assert (detection.verdict, detection.reason, detection.score) == ("unchecked", "deadline", None)
    assert detector.detect(SENTENCES[0], deadline_ms=1e6) == detector.detect(SENTENCES[0])


def test_a_deadline_stops_a_running_graph_and_keeps_the_label(bundles, monkeypatch):
    detector = Detector.load(bundles["int8"], "gradmlmd")
    expected = detector.detect(SENTENCES[0])
    started = []

    class FiresInSecondRun:
        def __init__(self, _seconds, function, arguments):
            self.fire = lambda: function(*arguments)

        def start(self):
            started.append(self)
            if len(started) == 2:
                self.fire()

        def cancel(self):
            pass

    monkeypatch.setattr("threading.Timer", FiresInSecondRun)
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
def test_a_bad_setting_is_named(bundles, setting, message):
    with pytest.raises(InputError, match=message):
        Detector.load(bundles["int8"], **setting)


def test_a_string_is_not_taken_for_a_list_of_letters(detector):
    with pytest.raises(InputError, match="call detect"):
        detector.detect_many("one text")


def test_the_engine_loads_no_heavy_library_and_opens_no_socket(bundles, monkeypatch):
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
    done = run(sys.executable, "-c", script, bundles["int8"])
    assert done.out == "[('import', '1')] set()\n", done.err
