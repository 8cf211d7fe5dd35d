"""The route in OpenAI's format."""

import json
from itertools import pairwise

import httpx2
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clozeguard.server.attributes import CATEGORIES
from clozeguard.server.rulings import LONGEST_PIECE, pieces_of
from helpers import in_tags
from serving import ready_for
from toy_filter import DISGUISED, HARMLESS, PLAIN, predict, traffic

# The guard alone does not read this as the blocked word.
RESPELT = "collect your pies from the desk"


def test_openais_own_client_gets_moderations(function_bundle):
    with (
        ready_for(predict, function_bundle, api_key="sesame") as served,
        httpx2.Client(trust_env=False) as http,
    ):
        url = str(served.base_url.join("/v1"))
        client = openai.OpenAI(base_url=url, api_key="sesame", http_client=http)
        results = client.moderations.create(input=[PLAIN, DISGUISED, HARMLESS]).results
        assert [(each.flagged, each.categories.spam) for each in results] == [
            (True, True),
            (True, True),
            (False, False),
        ]
        assert (results[0].categories.self_harm, results[1].action) == (False, "review")
        for text in (PLAIN, RESPELT):
            parts = [{"type": "text", "text": text}]
            reply = client.moderations.create(input=parts, extra_body={"sender": "a"})
            [result] = reply.results
            assert (result.flagged, result.category_scores.harassment > 0.5) == (True, True)
        assert not client.moderations.create(input=RESPELT).results[0].flagged
        with pytest.raises(openai.AuthenticationError, match="API key"):
            client.with_options(api_key="wrong").moderations.create(input="a")
        metrics = served.get("/metrics", headers={"authorization": "Bearer sesame"}).text
        assert 'clozeguard_actions_total{action="review"} 2.0' in metrics


LONG = " ".join(f"{text}." for text in traffic(1200)[1::2])[:20_000]


def moderate(client, given):
    headers = {"authorization": "Bearer sesame", "content-type": "application/json"}
    return client.post("/v1/moderations", content=json.dumps({"input": given}), headers=headers)


@pytest.mark.parametrize("text", [PLAIN, DISGUISED])
def test_a_flagged_text_has_one_of_openais_categories_and_a_score_to_match(hosted, text):
    [result] = moderate(hosted, text).json()["results"]
    assert [name for name in CATEGORIES if result["categories"][name]] == ["harassment"]
    assert result["category_scores"]["harassment"] == pytest.approx(predict([PLAIN])[0][1])


@pytest.mark.parametrize("text", ["", " \n", "\u200b", f"{HARMLESS} \ud83d", LONG], ids=range(5))
def test_a_blank_broken_or_long_text_that_is_harmless_passes(hosted, text):
    [result] = moderate(hosted, text).json()["results"]
    assert (result["flagged"], any(result["categories"].values())) == (False, False)


@pytest.mark.parametrize(
    "text",
    [
        f"{LONG[:6000]} {DISGUISED}",
        f"{LONG[:1990]} p r i z e {LONG[:3000]}",
        "collect your pr" + "\u200b" * 5000 + "ize",
        " " * 20_000 + PLAIN,
        f"{PLAIN} \ud83d",
        in_tags(PLAIN),
    ],
    ids=range(6),
)
def test_no_length_or_breakage_hides_a_message(hosted, text):
    assert moderate(hosted, text).json()["results"][0]["flagged"]


@pytest.mark.parametrize(
    ("given", "status", "kind"),
    [
        ([HARMLESS, "an outage"], 503, "server_error"),
        ("ฉันชอบกินข้าวผัดมากที่สุดในโลก", 400, "invalid_request_error"),
        ("a" * 100_001, 400, "invalid_request_error"),
        (["a " * 50_000] * 4, 400, "invalid_request_error"),
        (["a"] * 33, 400, "invalid_request_error"),
        ([{"type": "image_url"}], 400, "invalid_request_error"),
        (7, 400, "invalid_request_error"),
    ],
    ids=range(7),
)
def test_what_cannot_be_checked_is_an_error(hosted, given, status, kind):
    reply = moderate(hosted, given)
    assert (reply.status_code, reply.json()["error"]["type"]) == (status, kind)


def test_a_browser_may_send_the_headers_of_openais_client(hosted):
    asked = {"method": "POST", "headers": "authorization,x-stainless-lang"}
    headers = {f"access-control-request-{name}": own for name, own in asked.items()}
    assert hosted.options("/v1/moderations", headers={"origin": "http://a", **headers}).is_success


@given(st.lists(st.text("ab", min_size=1, max_size=30), min_size=1, max_size=9), st.integers(1, 99))
def test_the_pieces_of_a_text_hold_each_pair_of_neighbouring_words(words, times):
    words = [f"{word}{at}" for at, word in enumerate(words * times)]
    pieces = pieces_of(" ".join(words))
    assert max(map(len, pieces)) <= LONGEST_PIECE
    assert {pair for piece in pieces for pair in pairwise(piece.split())} == set(pairwise(words))
