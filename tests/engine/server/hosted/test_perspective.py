"""The routes in the form of Google's Perspective API."""

import json

import pytest

from helpers import clozeguard, private, write_jsonl
from toy_filter import DISGUISED, HARMLESS, PLAIN, predict, traffic

GERMAN = "Ich habe heute leider keine Zeit, aber wir sehen uns morgen nach der Arbeit"


def analyze(client, text, key="sesame", **fields):
    body = {"comment": {"text": text}, "requestedAttributes": {"TOXICITY": {}}, **fields}
    return client.post(f"/v1alpha1/comments:analyze?key={key}", content=json.dumps(body))


def score(client, text, **fields):
    return analyze(client, text, **fields).json()["attributeScores"]["TOXICITY"]["summaryScore"][
        "value"
    ]


def suggest(client, text, name, value, **fields):
    scores = {name: {"summaryScore": {"value": value}}}
    body = {"comment": {"text": text}, "attributeScores": scores, "clientToken": "t", **fields}
    return client.post("/v1alpha1/comments:suggestscore?key=sesame", json=body).json()


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        (HARMLESS, HARMLESS),
        (DISGUISED, PLAIN),
        ("collect your pr1ze and your v0ucher", "collect your prize and your voucher"),
        ("collect your prize and your v0ucher", "collect your prize and your voucher"),
    ],
)
def test_a_comment_gets_the_score_of_its_plain_reading(hosted, text, plain):
    assert score(hosted, text) == pytest.approx(predict([plain])[0][1], abs=1e-5)


def test_a_reply_has_spans_in_utf16_and_keeps_to_a_threshold(hosted):
    wanted = {"TOXICITY": {"scoreThreshold": 0.5}, "SPAM": {"score_threshold": 0.9999}}
    more = {"requestedAttributes": wanted, "spanAnnotations": True, "clientToken": "\ud83d"}
    reply = analyze(hosted, f"Hello 👋 there. {DISGUISED}", languages=["en-GB"], **more).json()
    [span] = reply["attributeScores"].pop("TOXICITY")["spanScores"]
    assert (span["begin"], span["end"]) == (16, 16 + len(DISGUISED))
    assert (reply["attributeScores"], reply["languages"], reply["clientToken"]) == (
        {},
        ["en-GB"],
        "\ud83d",
    )


@pytest.mark.parametrize(
    ("text", "fields", "kind"),
    [
        (" ", {}, "COMMENT_EMPTY"),
        (PLAIN, {"requestedAttributes": {"FLIRTATION": {}}}, "UNKNOWN_ATTRIBUTE"),
        (PLAIN, {"languages": ["de"]}, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"),
        (GERMAN, {}, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"),
        ("ฉันชอบกินข้าวผัดมากที่สุด", {"languages": ["en"]}, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"),
    ],
)
def test_what_it_cannot_score_is_googles_error(hosted, text, fields, kind):
    error = analyze(hosted, text, **fields).json()["error"]
    assert (error["code"], error["status"]) == (400, "INVALID_ARGUMENT")
    assert error["details"][0]["errorType"] == kind


@pytest.mark.parametrize(
    ("text", "fields", "status"),
    [
        (PLAIN, {"key": "wrong"}, "PERMISSION_DENIED"),
        ("an outage", {}, "UNAVAILABLE"),
        (7, {}, "INVALID_ARGUMENT"),
        (PLAIN, {"requestedAttributes": {}}, "INVALID_ARGUMENT"),
    ],
)
def test_other_errors_have_googles_form_and_log_no_key(hosted, text, fields, status, caplog):
    reply = analyze(hosted, text, **fields)
    assert (reply.json()["error"]["code"], reply.json()["error"]["status"]) == (
        reply.status_code,
        status,
    )
    assert not [e for e in caplog.records if "sesame" in e.getMessage() and "httpx" not in e.name]


def test_a_key_in_the_query_opens_no_other_route(hosted):
    assert hosted.post("/detect?key=sesame", json={"inputs": "a"}).status_code == 401


def test_discovery_sends_a_client_back_by_the_way_that_it_came(hosted):
    headers = {"host": "moderation.example", "x-forwarded-proto": "https"}
    reply = hosted.get("/$discovery/rest?version=v1alpha1", headers=headers)
    assert reply.json()["rootUrl"] == "https://moderation.example/"


def test_a_suggestion_waits_until_its_file_is_taught(hosted):
    post, path = "come and see my lovely zorp page", private(hosted.bundle, "suggested.jsonl")
    assert suggest(hosted, "a private matter", "TOXICITY", 1, doNotStore=True) == {
        "clientToken": "t"
    }
    assert not path.exists()
    for text, name, value in [
        (post, "TOXICITY", 1),
        (HARMLESS, "TOXICITY", 0),
        ("b", "GREETING", 0),
    ]:
        suggest(hosted, text, name, value)
    assert suggest(hosted, post, "TOXICITY", 2)["error"]["code"] == 400
    rows = list(map(json.loads, path.read_text().splitlines()))
    assert [row["should"] for row in rows] == ["block", "allow", ""]
    assert score(hosted, post) < 0.1
    done = clozeguard("feedback", path, "--bundle", hosted.bundle, "--function=toy_filter:predict")
    assert done.code == 0, done.err
    assert score(hosted, post) > 0.9


def test_match_finds_the_threshold_that_flags_as_many(function_bundle, tmp_path):
    rows = [{"text": text, "score": 0.6 - 0.5 * (at % 2)} for at, text in enumerate(traffic(20))]
    rows += [{"text": DISGUISED, "score": "0,7"}, {"text": PLAIN, "score": "high"}]
    given = ("match", write_jsonl(tmp_path / "old.jsonl", rows), "--function=toy_filter:predict")
    done = clozeguard(
        *given, "--bundle", function_bundle, "--attribute=spam", "--old-threshold=0.5"
    )
    [row] = (line.split() for line in done.out.splitlines() if line.startswith("0.5"))
    assert list(map(float, row)) == pytest.approx([0.5, 11, 0.5, 11, 11])
    assert "line 22: 'score' must be a number" in done.err
    assert "--attribute: ham, spam" in clozeguard(*given, "--bundle", function_bundle).err


@pytest.mark.parametrize(
    ("given", "cause"), [("TOXICITY=eggs", "ham, spam"), ("spam", "NAME=LABEL")]
)
def test_a_wrong_mapping_stops_the_server_from_starting(function_bundle, given, cause):
    serve = ("serve", "--bundle", function_bundle, "--function=toy_filter:predict")
    assert cause in clozeguard(*serve, "--attribute", given).err
