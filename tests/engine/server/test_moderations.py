"""The route in OpenAI's format."""

import httpx2
import openai
import pytest

from serving import ready_for
from toy_filter import DISGUISED, HARMLESS, PLAIN, predict

# The guard alone does not read this as the blocked word.
RESPELT = "collect your pride from the desk"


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
            assert reply.results[0].flagged
        with pytest.raises(openai.AuthenticationError, match="API key"):
            client.with_options(api_key="wrong").moderations.create(input="a")
        metrics = served.get("/metrics", headers={"authorization": "Bearer sesame"}).text
        assert 'clozeguard_actions_total{action="review"} 2.0' in metrics
