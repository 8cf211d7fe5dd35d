"""`/v1/moderations`, in OpenAI's format."""

import secrets
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel

from clozeguard.detection import Action, Detection
from clozeguard.server.refusals import RefusalError
from clozeguard.server.schemas import Parts, Sent

PATH = "/v1/moderations"
NOTHING_BLOCKED = (
    "This bundle blocks no label, so it would flag no open abuse. "
    "Run 'clozeguard protect' or 'clozeguard calibrate' with --block LABEL."
)

_CATEGORIES = (
    "harassment", "harassment/threatening", "hate", "hate/threatening", "illicit",
    "illicit/violent", "self-harm", "self-harm/instructions", "self-harm/intent", "sexual",
    "sexual/minors", "violence", "violence/graphic",
)  # fmt: skip
# The labels of Jigsaw's and Detoxify's models.
_LABELS_OF = {
    "harassment": ("toxic", "toxicity", "severe_toxic", "severe_toxicity", "insult"),
    "harassment/threatening": ("threat",),
    "hate": ("identity_hate", "identity_attack"),
    "sexual": ("sexual_explicit",),
    "violence": ("threat",),
}


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class ModerationRequest(Sent):
    input: str | list[str] | list[TextPart]
    model: str | None = None

    def batch(self) -> list[Parts]:
        """The parts of one input get one result."""
        if self.input == []:
            raise RefusalError(400, "`input` cannot be empty.")
        items: Sequence[str | TextPart] = (
            [self.input] if isinstance(self.input, str) else self.input
        )
        parts = [each.text for each in items if isinstance(each, TextPart)]
        return [("\n".join(parts),)] if parts else [(str(each),) for each in items]


def moderations(
    found: Sequence[Detection],
    model: str,
    labels: Sequence[str],
    block: Sequence[str],
    withhold: bool,
) -> dict[str, Any]:
    results = [_result(each, labels, block, withhold) for each in found]
    return {"id": f"modr-{secrets.token_hex(12)}", "model": model, "results": results}


def _result(
    found: Detection, labels: Sequence[str], block: Sequence[str], withhold: bool
) -> dict[str, Any]:
    """Each of the classifier's labels is a category too."""
    is_flagged = found.action is not Action.ALLOW
    hidden = (found.original_label or "").split("+")
    applying = {*found.labels, *hidden}.intersection(block) if is_flagged else set()
    members = {
        name: [
            label for label in labels if label.lower() in (name.lower(), *_LABELS_OF.get(name, ()))
        ]
        for name in (*_CATEGORIES, *labels)
    }
    return {
        "flagged": is_flagged,
        "categories": {name: not applying.isdisjoint(own) for name, own in members.items()},
        "category_scores": {
            name: max((found.probabilities.get(label, 0.0) for label in own), default=0.0)
            for name, own in members.items()
        },
        "category_applied_input_types": {
            name: ["text"] * bool(own) for name, own in members.items()
        },
        "action": found.action,
        **({} if withhold else {"explanation": found.explanation}),
    }
