"""Guarding a function, with no bundle."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from clozeguard import Detector, DeviceError, Endpoint, InputError
from clozeguard.runtime.function import HARMLESS_TEXT
from helpers import run
from toy_filter import DISGUISED, HARMLESS, LABELS, PLAIN, endpoint, predict, traffic


def wrap(function=predict, **settings):
    return Detector.wrap(function, labels=LABELS, block=["spam"], **settings)


def test_it_gives_verdicts_at_once():
    caught, blocked, harmless = wrap().detect_many([DISGUISED, PLAIN, HARMLESS])
    assert (caught.verdict, caught.label, caught.repaired_text) == ("adversarial", "ham", PLAIN)
    assert (blocked.verdict, blocked.label, harmless.verdict) == ("clean", "spam", "clean")
    assert list(caught.probabilities.values()) == pytest.approx(predict([DISGUISED])[0])
    assert Detector.wrap(predict, LABELS).detect(DISGUISED).original_label == "spam"


@pytest.mark.lengthy
def test_it_imports_no_model_library():
    program = (
        "import sys; from clozeguard import Detector;"
        "print(Detector.wrap(lambda texts: [[1, 0]] * len(texts), ['a', 'b']).detect('hi').verdict,"
        " {'torch', 'onnxruntime', 'sklearn', 'wordfreq'} & set(sys.modules))"
    )
    assert run(sys.executable, "-c", program).out == "clean set()\n"


def test_calls_are_batched_and_counted():
    calls = []
    guard = wrap(lambda texts: calls.append(texts) or predict(texts), batch_size=10)
    found = guard.detect_many([*traffic(15), DISGUISED])
    assert [len(calls[0]), PLAIN in calls[1]] == [10, True]
    assert sum(each.queries.victim for each in found) == sum(map(len, calls)) > 16


def test_a_text_that_needs_more_than_its_queries_is_unchecked():
    guard = wrap(max_queries=1)
    assert (guard.detect(DISGUISED).reason, guard.detect(HARMLESS).reason) == ("over_budget", None)


@pytest.mark.parametrize("block", [[], ["spam"]])
def test_a_text_past_what_is_read_is_never_clean(block):
    found = Detector.wrap(predict, LABELS, block).detect("and so on " * 1100 + DISGUISED)
    assert found.reason == "over_budget"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda texts: 1 / 0, "raised ZeroDivisionError"),
        (lambda texts: sys.exit(texts[0]), "raised SystemExit"),
        (lambda texts: None, "not a list of rows"),
        (lambda texts: predict(texts)[1:], "rows for"),
        (lambda texts: [[0.2, 0.3, 0.5]] * len(texts), "a probability for each"),
        (lambda texts: ["spam"] * len(texts), "a probability for each"),
        (lambda texts: [{"spam": 0.9}] * len(texts), "a probability for each"),
        (lambda texts: np.full((len(texts), 2), np.nan), "NaN"),
        (lambda texts: [[3.0, -2.0]] * len(texts), "outside 0 to 1"),
        (lambda texts: [[0.9, 0.9]] * len(texts), "head='sigmoid'"),
    ],
)
@pytest.mark.parametrize("poison", [DISGUISED, PLAIN], ids=["label", "repair"])
def test_a_fault_leaves_only_its_own_text_unchecked(answer, cause, poison, caplog):
    guard = wrap(lambda texts: (answer if poison in texts else predict)(texts))
    found = guard.detect_many([HARMLESS, DISGUISED])
    assert [each.reason for each in found] == [None, "model_error"]
    assert cause in caplog.text
    assert "collect" not in caplog.text


def test_a_function_that_hangs_is_given_up_and_then_left_alone():
    calls, gate = [], threading.Event()
    guard = wrap(lambda texts: calls.append(texts) or gate.wait(), timeout_ms=200)
    assert {each.reason for each in guard.detect_many(traffic(16))} == {"model_error"}
    assert calls[1:] == [[HARMLESS_TEXT]]
    gate.set()


def test_certainties_numbered_classes_and_lone_labels_are_understood():
    def certain(texts):
        return np.round(predict(texts))

    assert Detector.wrap(certain, np.array([0, 1]), [1]).detect(DISGUISED).original_label == "1"
    lone = Detector.wrap(lambda texts: certain(texts)[:, 1], ["spam"], "spam").detect(DISGUISED)
    assert (lone.verdict, lone.label) == ("adversarial", "not spam")
    both = Detector.wrap(
        lambda texts: certain(texts)[:, [1, 1]], ["spam", "scam"], ["scam"], head="sigmoid"
    )
    assert both.detect(DISGUISED).original_label == "spam+scam"


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (("predict", LABELS), {}, "Expected a function"),
        ((predict,), {}, "Give labels"),
        ((predict, ["a", "a"]), {}, "a different name"),
        ((predict, LABELS, ["junk"]), {}, "no label 'junk'"),
        ((predict, LABELS), {"timeout_ms": 0}, "timeout_ms"),
        ((predict, LABELS), {"batch_size": 0}, "batch_size"),
    ],
)
def test_a_wrong_argument_is_named(arguments, settings, cause):
    with pytest.raises(InputError, match=cause):
        Detector.wrap(*arguments, **settings)


def test_another_classifiers_bundle_is_refused(guarded):
    with pytest.raises(InputError, match="a classifier of its own"):
        wrap(bundle=guarded)


def test_a_closed_guard_calls_nothing():
    with wrap() as guard:
        assert guard.classify(PLAIN).label == "spam"
    with pytest.raises(DeviceError, match="closed"):
        guard.detect(PLAIN)


def test_an_endpoint_is_sent_its_key_and_tried_again_when_busy():
    with endpoint((429, "")) as (url, requests):
        assert wrap(Endpoint(url, "sesame")).detect(DISGUISED).repaired_text == PLAIN
    assert {request[:2] for request in requests} == {("/predict", "Bearer sesame")}
    assert [inputs[0] for *_, inputs in requests[:2]] == [[DISGUISED]] * 2


@pytest.mark.parametrize("reply", [(500, ""), (302, ""), (200, "<html>"), (200, '{"a": 1}')])
def test_an_endpoint_that_fails_leaves_the_text_unchecked(reply):
    with endpoint(reply) as (url, requests):
        assert wrap(Endpoint(url)).detect(HARMLESS).reason == "model_error"
    assert [inputs for *_, inputs in requests] == [[[HARMLESS]], [[HARMLESS_TEXT]]]


@pytest.mark.parametrize(
    "url", ["file:///a", "localhost:80", "http://me:secret@localhost", "http://["]
)
def test_only_a_plain_web_address_is_an_endpoint(url):
    with pytest.raises(InputError, match="http or https"):
        Endpoint(url)


def test_an_endpoint_keeps_its_connection_and_names_itself():
    seen = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            seen.append((self.client_address, self.headers["user-agent"]))
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n[0.5]")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        call = Endpoint(f"http://127.0.0.1:{server.server_port}")
        answers = [call(["a"]) for _ in range(3)]
        server.shutdown()
    assert (answers, seen) == ([[0.5]] * 3, [(seen[0][0], "clozeguard")] * 3)
