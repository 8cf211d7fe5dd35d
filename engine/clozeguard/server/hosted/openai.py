"""OpenAI's moderations."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fastapi import Response
from pydantic import BaseModel

from clozeguard.guard.components import Components
from clozeguard.server.answers import as_json
from clozeguard.server.attributes import CATEGORIES, Chosen, labels_for
from clozeguard.server.examining import Examiner, decided
from clozeguard.server.refusals import Dialect, RefusalError
from clozeguard.server.rulings import LEAST_FLAGGED, Ruling
from clozeguard.server.schemas import Sent

PATH = "/v1/moderations"

# Many clients read only OpenAI's own categories, so every blocked label needs one.
_CATCH_ALL = "harassment"
_ERROR_TYPES = {424: "server_error", 429: "rate_limit_error", 503: "server_error"}


class OpenAiDialect(Dialect):
    def response(self, refusal: RefusalError) -> Response:
        status = 400 if refusal.status == 422 else refusal.status
        error = {
            "message": str(refusal),
            "type": _ERROR_TYPES.get(status, "invalid_request_error"),
            "param": None,
            "code": "invalid_api_key" if status == 401 else None,
        }
        return as_json({"error": error}, refusal.headers, status)


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class ModerationRequest(Sent):
    input: str | list[str] | list[TextPart]
    model: str | None = None

    def texts(self) -> list[str]:
        """The parts of one input get one result."""
        if self.input == []:
            raise RefusalError(400, "`input` cannot be empty.")
        items: Sequence[str | TextPart] = (
            [self.input] if isinstance(self.input, str) else self.input
        )
        parts = [each.text for each in items if isinstance(each, TextPart)]
        return ["\n".join(parts)] if parts else list(map(str, items))


@dataclass
class Moderations:
    examiner: Examiner

    async def create(self, request: ModerationRequest) -> Response:
        """As OpenAI's moderations. A text that cannot be checked is an error."""
        examiner, texts = self.examiner, request.texts()
        examiner.check_count(texts)
        deadline, senders = examiner.deadline(request.deadline_ms), request.senders(len(texts))
        rulings = decided(await examiner.rule(texts, deadline, senders))
        components, config = examiner.worker.ready().components, examiner.config
        members = _members(components, config.attributes)
        reply = {
            "id": f"modr-{secrets.token_hex(12)}",
            "model": components.classifier.spec.source.public_name,
            "results": [_result(each, members, config.withhold_evidence) for each in rulings],
        }
        return as_json(reply)


def _members(components: Components, chosen: Chosen) -> dict[str, list[str]]:
    """The labels of each category. Each label is a category too."""
    labels = components.classifier.spec.labels
    members = {name: labels_for(name, labels, chosen) for name in CATEGORIES}
    placed = {label for own in members.values() for label in own}
    members[_CATCH_ALL] += [label for label in components.parameters.block if label not in placed]
    return members | {label: [label] for label in labels if label not in members}


def _result(ruling: Ruling, members: Mapping[str, list[str]], withhold: bool) -> dict[str, Any]:
    def score(label: str) -> float:
        return max(ruling.scores.get(label, 0.0), LEAST_FLAGGED * (label in ruling.labels))

    return {
        "flagged": ruling.is_flagged,
        "categories": {name: not ruling.labels.isdisjoint(own) for name, own in members.items()},
        "category_scores": {
            name: max(map(score, own), default=0.0) for name, own in members.items()
        },
        "category_applied_input_types": {
            name: ["text"] * bool(own) for name, own in members.items()
        },
        "action": ruling.action,
        **({} if withhold else {"explanation": ruling.explanation}),
    }
