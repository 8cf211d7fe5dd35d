"""Prints what each real client makes of some texts. It runs in the clients' own environment."""

import asyncio
import json
import sys
from types import SimpleNamespace

import litellm
from fastapi import HTTPException
from googleapiclient import discovery
from googleapiclient.errors import HttpError
from guardrails.checks.text.moderation import ModerationCfg, moderation
from litellm.proxy.guardrails.guardrail_hooks.generic_guardrail_api import GenericGuardrailAPI
from litellm.proxy.guardrails.guardrail_hooks.openai.moderations import OpenAIModerationGuardrail
from openai import AsyncOpenAI

URL, KEY, *TEXTS = sys.argv[1:]


def perspective(text):
    client = discovery.build(
        "commentanalyzer",
        "v1alpha1",
        developerKey=KEY,
        discoveryServiceUrl=f"{URL}/$discovery/rest?version=v1alpha1",
        static_discovery=False,
    )
    comment = {"comment": {"text": text}, "doNotStore": True}
    suggestion = comment | {"attributeScores": {"TOXICITY": {"summaryScore": {"value": 1}}}}
    assert client.comments().suggestscore(body=suggestion).execute() == {}
    try:
        reply = (
            client.comments()
            .analyze(body=comment | {"requestedAttributes": {"TOXICITY": {}}})
            .execute()
        )
    except HttpError as error:
        return error.status_code
    return round(reply["attributeScores"]["TOXICITY"]["summaryScore"]["value"], 2)


async def guardrails(text):
    context = SimpleNamespace(guardrail_llm=AsyncOpenAI(base_url=f"{URL}/v1", api_key=KEY))
    return (await moderation(context, text, ModerationCfg())).tripwire_triggered


async def refuses(guardrail, text):
    try:
        await guardrail.apply_guardrail({"texts": [text]}, {"metadata": {}}, "request")
    except (litellm.exceptions.GuardrailRaisedException, HTTPException):
        return True
    return False


async def main():
    generic = GenericGuardrailAPI(api_base=URL, api_key=KEY, guardrail_name="a")
    as_openai = OpenAIModerationGuardrail("b", api_key=KEY, api_base=f"{URL}/v1")
    answers = {
        "google": list(map(perspective, TEXTS)),
        "openai-guardrails": [await guardrails(text) for text in TEXTS],
        "litellm": [await refuses(generic, text) for text in TEXTS],
        "litellm as openai": [await refuses(as_openai, text) for text in TEXTS],
    }
    print(json.dumps(answers))


asyncio.run(main())
