"""LiteLLM's generic guardrail."""

from dataclasses import dataclass
from typing import Literal

from fastapi import Response
from pydantic import BaseModel, StrictInt
from starlette.requests import HTTPConnection

from clozeguard.moderation.second_tries import LONGEST_SENDER, checked_sender
from clozeguard.server.answers import as_json
from clozeguard.server.examining import Examiner, decided
from clozeguard.server.refusals import Dialect

PATH = "/beta/litellm_basic_guardrail_api"


class LiteLlmDialect(Dialect):
    key_advice = "Send the API key in the header 'x-api-key'."
    # It also sends the whole conversation, and each tool's schema.
    spare_values = 100_000

    def key_in(self, request: HTTPConnection) -> str:
        return request.headers.get("x-api-key") or super().key_in(request)


class Caller(BaseModel):
    user_api_key_end_user_id: str | StrictInt | None = None


class GuardrailRequest(BaseModel):
    texts: list[str] | None = None
    input_type: Literal["request", "response"]
    request_data: Caller | None = None

    @property
    def sender(self) -> str | None:
        """The model's answer is not the user's own post."""
        user = self.request_data and self.request_data.user_api_key_end_user_id
        is_theirs = user not in (None, "") and self.input_type == "request"
        return checked_sender(str(user)[-LONGEST_SENDER:]) if is_theirs else None


@dataclass
class Guardrail:
    examiner: Examiner

    async def apply(self, request: GuardrailRequest) -> Response:
        """As a generic guardrail of LiteLLM's. It reads no image and no tool call."""
        examiner, texts = self.examiner, list(dict.fromkeys(request.texts or ()))
        senders = [request.sender] * len(texts)
        rulings = await examiner.rule(texts, examiner.deadline(), senders, needs_scores=False)
        if flagged := next((each for each in rulings if each.is_flagged), None):
            is_withheld = examiner.config.withhold_evidence
            reason = "It was stopped by moderation" if is_withheld else flagged.explanation
            return as_json({"action": "BLOCKED", "blocked_reason": reason})
        decided(rulings)
        return as_json({"action": "NONE"})
