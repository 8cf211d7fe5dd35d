"""The route that LiteLLM calls as a guardrail."""

from toy_filter import DISGUISED, HARMLESS, PLAIN, traffic


def ask(client, texts, user=None, kind="request", key="sesame", **more):
    body = {"texts": texts, "input_type": kind, "request_data": {"user_api_key_end_user_id": user}}
    return client.post(
        "/beta/litellm_basic_guardrail_api", json=body | more, headers={"x-api-key": key}
    )


def test_a_long_conversation_passes_until_it_holds_a_disguise(hosted):
    texts = traffic(100)[1::2]
    rest = {"structured_messages": [{"role": "user", "content": text} for text in texts * 9]}
    assert ask(hosted, texts, **rest).json() == ask(hosted, None).json() == {"action": "NONE"}
    stopped = ask(hosted, [*texts, "an outage", DISGUISED], **rest).json()
    assert (stopped["action"], '"pr1ze" reads as' in stopped["blocked_reason"]) == ("BLOCKED", True)


def test_the_end_user_is_the_sender_of_a_request_alone(hosted):
    ask(hosted, [PLAIN], "ann")
    tries = [("bob", "request"), ("ann", "response"), ("ann", "request")]
    replies = [ask(hosted, [PLAIN.replace("prize", "pies")], *each).json() for each in tries]
    assert [each["action"] for each in replies] == ["NONE", "NONE", "BLOCKED"]


def test_an_outage_a_wrong_key_and_a_bad_body_are_errors(hosted):
    replies = ask(hosted, ["an outage"]), ask(hosted, [HARMLESS], key="wrong"), ask(hosted, [7])
    assert [each.status_code for each in replies] == [503, 401, 422]
