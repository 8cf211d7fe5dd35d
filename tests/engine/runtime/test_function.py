"""Other people's classifiers: their outages, limits, windows and shapes of output."""

import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import numpy as np
import pytest

import toy_filter
from clozeguard import ClozeguardError, Detector, Endpoint, InputError
from clozeguard.errors import UnavailableError
from clozeguard.runtime import function as calling
from helpers import clozeguard
from toy_filter import DISGUISED, HARMLESS, LABELS, PLAIN, endpoint, predict, traffic


def wrap(function=predict, **settings):
    return Detector.wrap(function, LABELS, ["spam"], on_probing="off", **settings)


@pytest.fixture
def gate():
    yield (event := threading.Event())
    event.set()


@pytest.fixture
def scan(function_bundle, tmp_path, monkeypatch):
    monkeypatch.setattr(calling, "_FIRST_PAUSE", 0.001)
    (tmp_path / "in.txt").write_text("\n".join(traffic(200)))

    def scan(function, name="own"):
        monkeypatch.setattr(toy_filter, name, function, raising=False)
        given = ("--bundle", function_bundle, "--function", f"toy_filter:{name}")
        done = clozeguard("detect", *given, "-i", "in.txt", "-o", "out.jsonl", cwd=tmp_path)
        return done, list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))

    return scan


def failing(is_down):
    """By the number of the call."""
    calls = iter(range(10**6))

    def function(texts):
        if is_down(next(calls)):
            raise ConnectionError
        return predict(texts)

    return function


@pytest.mark.parametrize("is_down", [lambda call: call % 20 >= 14, lambda call: call % 4 == 3])
def test_a_scan_outlasts_outages_and_single_failures(scan, is_down):
    done, rows = scan(failing(is_down))
    assert (done.code, len(rows), {row["reason"] for row in rows}) == (0, 200, {None})


def test_a_long_outage_stops_a_scan_where_it_resumes(scan, monkeypatch):
    monkeypatch.setenv("CLOZEGUARD_FUNCTION_PATIENCE_S", "1")
    done, rows = scan(failing(lambda call: call > 8))
    assert (done.code, "run the same command" in done.err) == (1, True)
    assert 0 < len(rows) < 200
    assert "another --function" in scan(predict, "another")[0].err
    done, rows = scan(predict)
    assert "Resuming" in done.err
    assert [(row["text"], row["reason"]) for row in rows] == [(t, None) for t in traffic(200)]


def test_a_text_that_always_fails_does_not_stop_a_scan(scan):
    done, rows = scan(lambda texts: predict(texts) if traffic(8)[7] not in texts else 1 / 0)
    assert (done.code, [at for at, row in enumerate(rows) if row["reason"]]) == (1, [7])


def test_what_a_function_prints_stays_out_of_the_results(function_bundle, monkeypatch):
    monkeypatch.setattr(toy_filter, "loud", lambda t: print("50%") or predict(t), raising=False)
    given = ("--bundle", function_bundle, "--function=toy_filter:loud", "--json")
    done = clozeguard("detect", *given, DISGUISED)
    assert ([row["action"] for row in done.rows], "50%" in done.err) == (["review"], True)


def test_hanging_texts_fail_only_themselves(gate):
    def function(texts):
        return gate.wait() if any("hang" in text for text in texts) else predict(texts)

    found = wrap(function, timeout_ms=400).detect_many(["hang 1", "hang 2", *traffic(62)])
    assert [each.reason for each in found] == ["model_error"] * 2 + [None] * 62


def test_calls_that_hang_past_their_deadlines_have_a_cap(gate, monkeypatch, caplog):
    monkeypatch.setattr(calling, "MOST_HANGING_CALLS", 3)
    guard = wrap(lambda texts: gate.wait() if PLAIN in texts else predict(texts))
    for reason in (None, None, "model_error"):
        assert guard.detect(DISGUISED, deadline_ms=500).reason == "deadline"
        assert guard.detect(HARMLESS).reason == reason
    assert "3 calls hanging" in caplog.text


def test_any_number_of_threads_may_call_at_once():
    everyone = threading.Barrier(150, timeout=30)
    guard = wrap(lambda texts: (everyone.wait(), predict(texts))[1], timeout_ms=60_000)
    with ThreadPoolExecutor(150) as pool:
        assert {each.reason for each in pool.map(guard.detect, [PLAIN] * 150)} == {None}


def spam_chances(texts):
    return np.array(predict(texts))[:, 1]


@pytest.mark.parametrize(
    "function",
    [
        spam_chances,
        lambda texts: spam_chances(texts)[:, None],
        lambda texts: iter(predict(texts)),
        lambda texts: {"spam": spam_chances(texts), "ham": list(1 - spam_chances(texts))},
        lambda texts: [{LABELS[int(each > 0.5)]: 1.00001} for each in spam_chances(texts)],
    ],
    ids=["one chance", "a column", "lazy", "Detoxify", "fastText"],
)
def test_each_shape_of_output_is_understood(function):
    found = wrap(function).detect_many([DISGUISED, PLAIN, HARMLESS])
    assert [each.action for each in found] == ["review", "block", "allow"]


@pytest.mark.parametrize("nested", [False, True])
def test_a_pipeline_that_gives_its_top_label_is_told_the_cure(nested):
    top = {"label": "ham", "score": 0.9999}
    with pytest.raises(InputError, match="top_k=None"):
        wrap(lambda texts: [[top] if nested else top] * len(texts)).detect_many([HARMLESS, PLAIN])


def test_one_chance_that_could_be_either_labels_is_refused():
    with pytest.raises(InputError, match="Name its label last"):
        Detector.wrap(spam_chances, ["spam", "ham"], ["spam"]).detect(PLAIN)


def reading(window):
    return lambda texts: predict([text[window] for text in texts])


@pytest.mark.parametrize("padding", ["-" * 600, f"https://a.example/{'x9/' * 150}", "qzjx" * 99])
def test_a_message_outside_a_functions_window_is_found(padding):
    for window, text in [
        (slice(300), f"{padding} {PLAIN}"),
        (slice(-300, None), f"{PLAIN} {padding}"),
    ]:
        found = wrap(reading(window)).detect(text)
        assert (found.verdict, found.decided_by, found.truncated) == (
            "adversarial",
            "passage",
            True,
        )
        assert wrap(reading(window)).detect(text.replace("prize", "coat")).verdict == "clean"


def test_only_a_text_that_is_cut_is_called_truncated():
    text = f"{' '.join(traffic(30)[1::2])} {PLAIN}"
    assert Detector.wrap(reading(slice(300)), LABELS).detect(text).truncated
    assert not Detector.wrap(predict, LABELS).detect(text).truncated


@pytest.mark.parametrize("retry_after", ["30", formatdate(2**31, usegmt=True)])
def test_retry_after_is_obeyed(retry_after):
    with endpoint(answer=lambda _: (429, "", ("Retry-After", retry_after))) as (url, requests):
        guard = wrap(Endpoint(url))
        found = [*guard.detect_many(traffic(16)), guard.detect(HARMLESS)]
    assert ({each.reason for each in found}, len(requests)) == ({"model_error"}, 1)


def test_an_endpoint_that_is_waking_is_tried_again_and_its_key_is_trimmed():
    with endpoint((503, ""), (502, "")) as (url, requests):
        assert wrap(Endpoint(url, "sesame\n")).detect(HARMLESS).reason is None
    assert [key for _, key, _ in requests] == ["Bearer sesame"] * 3
    with pytest.raises(UnavailableError, match="Cannot reach"):
        Endpoint(url)(["a"])


@pytest.mark.parametrize("status", [413, 422, 429])
def test_a_batch_that_is_too_large_is_halved(status):
    with endpoint(answer=lambda body: body["inputs"][4:] and (status, "")) as (url, requests):
        guard = wrap(Endpoint(url))
        assert guard.detect_many([*traffic(15), DISGUISED]) == wrap().detect_many(
            [*traffic(15), DISGUISED]
        )
        requests.clear()
        guard.detect_many(traffic(16))
    assert status == 429 or max(len(inputs) for *_, inputs in requests) <= 4


def as_tei(body):
    """A model with three labels of their own, under the softmax that TEI puts on any."""
    rows = []
    for [text] in body["inputs"]:
        logits = np.array([4.0 if "prize" in text else -6.0, -7, -8])
        scores = logits if body.get("raw_scores") else np.exp(logits) / np.exp(logits).sum()
        rows.append([{"label": a, "score": b} for a, b in zip("xyz", scores, strict=True)])
    return 200, json.dumps(rows)


def test_a_multi_label_model_behind_a_softmax_gets_its_own_probabilities(caplog):
    with endpoint(answer=as_tei) as (url, _):
        guard = Detector.wrap(Endpoint(url), list("xyz"), ["x"], head="sigmoid")
        assert [e.action for e in guard.detect_many([HARMLESS, DISGUISED])] == ["allow", "review"]
        unsaid = Detector.wrap(Endpoint(url), list("xyz"), ["x"]).detect(HARMLESS)
    assert (unsaid.reason, "Give the head" in caplog.text) == ("model_error", True)


def test_a_server_that_has_no_raw_scores_keeps_its_probabilities():
    with endpoint() as (url, _):
        found = wrap(Endpoint(url), head="sigmoid").classify(HARMLESS)
    assert list(found.probabilities.values()) == pytest.approx(predict([HARMLESS])[0], abs=1e-6)


def test_misuse_gets_an_error_of_our_own():
    with pytest.raises(ClozeguardError, match="Load one in each worker"):
        pickle.dumps(wrap())
    for deadline in ("5", np.array([1, 2])):
        with pytest.raises(InputError, match="deadline_ms must be a number"):
            wrap().detect(PLAIN, deadline)
    assert wrap().detect_many([HARMLESS] * 2, np.array([0, 60_000]))[0].reason == "deadline"
