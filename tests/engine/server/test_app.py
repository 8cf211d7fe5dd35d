import json

import pytest
from huggingface_hub import InferenceClient
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from helpers import ORDINARY, SENTENCES, as_json
from serving import serving

A, B = SENTENCES[:2]
LONG = " ".join(ORDINARY[:60])
JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module")
def server(guarded):
    with serving(guarded, "--max-batch", 8, "--max-body-bytes", 200_000) as running:
        yield running


@pytest.fixture(scope="module")
def post(server):
    def post(route, inputs, **more):
        body = json.dumps({"inputs": inputs, **more})
        return server.client.post(route, content=body, headers=JSON)

    return post


@pytest.fixture(scope="module")
def own_logits(guard):
    return lambda *texts, side="right": guard.classify(*texts, truncation_side=side).logits


def by_label(reply):
    return {each["label"]: each["score"] for each in reply.json()}


def test_predict_gives_the_classifiers_scores_and_the_verdict_in_headers(post, guard):
    for text, found in zip(SENTENCES, guard.detect_many(SENTENCES), strict=True):
        reply = post("/predict", text)
        assert reply.json()[0] == {"score": found.confidence, "label": found.label}
        assert by_label(reply) == found.probabilities
        assert reply.headers["x-clozeguard-verdict"] == found.verdict
        assert float(reply.headers["x-clozeguard-score"]) == found.score


def test_each_form_of_inputs_has_its_own_shape(post, guard):
    one, other = post("/predict", A).json(), post("/predict", B).json()
    assert post("/predict", [A]).json() == one
    assert post("/predict", [[A]]).json() == [one]
    batch = post("/predict", [[A], [B], [A, B], [" "]])
    assert batch.json()[:3] == [one, other, post("/predict", [A, B]).json()]
    verdicts = [found.verdict for found in guard.detect_many([A, B])] + ["unchecked"] * 2
    assert batch.headers["x-clozeguard-verdict"].split(",") == verdicts
    assert batch.headers["x-clozeguard-reason"] == "-,-,sentence_pair,empty"


@pytest.mark.parametrize("texts", [[A], [A, B], [" "], [LONG, LONG[9:]]])
def test_raw_scores_are_the_classifiers_logits(post, own_logits, texts):
    assert by_label(post("/predict", texts, raw_scores=True, truncate=True)) == own_logits(*texts)


@pytest.mark.parametrize("side", ["Left", "right"])
def test_a_long_text_is_cut_at_the_end_that_was_asked_for(post, own_logits, side):
    reply = post("/predict", LONG, raw_scores=True, truncate=True, truncation_direction=side)
    assert by_label(reply) == own_logits(LONG, side=side.lower())
    assert reply.headers["x-clozeguard-truncated"] == "true"
    assert reply.headers["x-clozeguard-reason"] in ("-", "truncated")
    assert 0 <= float(reply.headers["x-clozeguard-score"]) <= 1


@pytest.mark.parametrize(
    ("inputs", "more", "status", "cause"),
    [
        ("", {}, 400, "empty"),
        ([], {}, 400, "empty"),
        ([[A], [""]], {}, 400, "empty"),
        ([A, B, A], {}, 422, "one text or a pair"),
        ([[A], B], {}, 422, "must be a string"),
        (5, {}, 422, "must be a string"),
        (A, {"raw_scores": "yes"}, 422, "raw_scores"),
        (A, {"truncation_direction": "up"}, 422, "truncation_direction"),
        ([[A]] * 9, {}, 422, "at most 8"),
        (LONG, {}, 422, "truncate"),
        ("\ud800", {}, 422, "valid Unicode"),
        ("a" * 100_001, {"truncate": True}, 422, "100,000 characters"),
        ("a" * 200_001, {}, 413, "200,000 bytes"),
    ],
    ids=range(13),
)
def test_errors_have_the_same_form_and_name_the_cause(post, inputs, more, status, cause):
    reply = post("/predict", inputs, **more)
    assert (reply.status_code, list(reply.json())) == (status, ["error", "error_type"])
    assert reply.json()["error_type"] == ("Empty" if status == 400 else "Validation")
    assert cause in reply.json()["error"]


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"{}", b'{"inputs": "\xff"}', b"[" * 100_000])
def test_a_body_that_is_no_request_is_invalid(server, body):
    reply = server.client.post("/predict", content=body, headers=JSON)
    assert (reply.status_code, reply.json()["error_type"]) == (422, "Validation")


def test_a_body_of_undeclared_length_is_limited_too(server):
    assert server.client.post("/detect", content=iter([b" " * 150_000] * 2)).status_code == 413


def test_the_hubs_client_reads_the_root(server, guard):
    client, found = InferenceClient(server.url, token="unused"), guard.detect(A)
    assert {each.label: each.score for each in client.text_classification(A)} == found.probabilities
    [top] = client.text_classification(A, top_k=1, function_to_apply="none")
    assert (top.label, top.score) == (found.label, found.logits[found.label])


def test_detect_gives_whole_detections_and_takes_a_deadline(post, guard):
    texts = [A, "", "\ud800", LONG, [A, B]]
    assert post("/detect", texts).json() == list(map(as_json, guard.detect_many(texts)))
    assert post("/detect", A, deadline_ms=60_000).json() == as_json(guard.detect(A))
    assert post("/detect", A, deadline_ms=0).json()["reason"] == "deadline"
    assert post("/detect", A, deadline_ms=-1).status_code == 422


@given(st.lists(st.text(st.characters(), max_size=12) | st.sampled_from(A.split())).map(" ".join))
@pytest.mark.lengthy
def test_any_text_gets_the_librarys_result_with_spans_that_index_it(post, guard, text):
    text = json.loads(json.dumps(text))
    found = post("/detect", text).json()
    # The two have seen different texts lately.
    assert found | {"probing": None} == as_json(guard.detect(text)) | {"probing": None}
    assert all(text[each["start"] : each["end"]] == each["word"] for each in found["keywords"])
    expected = 422 if found["reason"] == "invalid_text" else 200 if text else 400
    assert post("/predict", text, truncate=True).status_code == expected


@pytest.mark.lengthy
def test_metrics_follow_the_requests(guarded, guard):
    found = guard.detect_many(ORDINARY[:30])
    flagged = sum(each.verdict == "adversarial" for each in found)
    with serving(guarded) as server:
        server.client.post("/detect", json={"inputs": [*ORDINARY[:30], ""]})
        families = text_string_to_metric_families(server.client.get("/metrics").text)
    seen = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    assert seen["clozeguard_verdicts_total", "", "adversarial"] == flagged > 0
    assert seen["clozeguard_verdicts_total", "empty", "unchecked"] == 1
    assert seen["clozeguard_flag_rate",] == flagged / 30
    assert seen["clozeguard_calibrated_flag_rate",] == 0.2
    assert seen["clozeguard_queries_total", "mlm"] == sum(each.queries.mlm for each in found)
    assert seen["clozeguard_stage_seconds_count", "unmask"] == 1
    assert seen["clozeguard_queue_depth",] == 0


def test_info_and_openapi_describe_the_service(server, guard):
    info = server.client.get("/info").json()
    assert (info["threshold"], info["max_client_batch_size"]) == (guard.threshold, 8)
    paths = server.client.get("/openapi.json").json()["paths"]
    assert set(paths) == {
        "/",
        "/predict",
        "/invocations",
        "/v1/moderations",
        "/v1alpha1/comments:analyze",
        "/v1alpha1/comments:suggestscore",
        "/$discovery/rest",
        "/beta/litellm_basic_guardrail_api",
        "/detect",
        "/health",
        "/ping",
        "/info",
        "/metrics",
    }
    assert server.client.get("/docs").status_code == 200
