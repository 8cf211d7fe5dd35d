"""What of an answer the client may see, and in which form."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Generic, TypeVar

from fastapi import Response

from clozeguard.detection import Classification, Detection, Reason

# All else tells an attacker how near a text came to passing, or which word gave it away.
_NEVER_WITHHELD = (
    "verdict", "reason", "label", "labels", "confidence", "probabilities", "logits",
    "word_count", "truncated", "probing", "action",
)  # fmt: skip


Item = TypeVar("Item")


@dataclass(frozen=True)
class Answered(Generic[Item]):
    items: list[Item]
    seconds: dict[str, float]
    """By stage."""


@dataclass(frozen=True)
class Predicted:
    classification: Classification
    detection: Detection
    tokens: int

    def ranking(self, raw: bool) -> list[dict[str, object]]:
        scores = self.classification.logits if raw else self.classification.probabilities
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        return [{"score": scores[label], "label": label} for label in ranked]


def verdict_headers(predictions: Sequence[Predicted], withhold: bool) -> dict[str, str]:
    """Each lists a value for each input."""
    values: dict[str, Callable[[Predicted], Reason | str | float | None]] = {
        "verdict": lambda each: each.detection.verdict,
        "action": lambda each: each.detection.action,
        "reason": lambda each: each.detection.reason,
        "truncated": lambda each: str(each.classification.truncated).lower(),
        "probing": lambda each: str(each.detection.probing).lower(),
    }
    if not withhold:
        values["score"] = lambda each: each.detection.score
    return {
        f"x-clozeguard-{name}": ",".join(
            "-" if value is None else str(value) for value in map(value_of, predictions)
        )
        for name, value_of in values.items()
    }


def compute_headers(answered: Answered[Predicted], characters: int, device: str) -> dict[str, str]:
    """As text-embeddings-inference names them. Times are in whole milliseconds."""
    ms = {stage: int(1000 * seconds) for stage, seconds in answered.seconds.items()}
    values = {
        "x-compute-type": "gpu+optimized" if device == "cuda" else "cpu",
        "x-compute-characters": characters,
        "x-compute-tokens": sum(each.tokens for each in answered.items),
        **dict.fromkeys(["x-compute-time", "x-total-time"], ms["queue"] + ms["work"]),
        "x-tokenization-time": ms.get("tokenize", 0),
        "x-queue-time": ms["queue"],
        "x-inference-time": ms["work"],
    }
    return {name: str(value) for name, value in values.items()}


def shown(detection: Detection, withhold: bool) -> dict[str, Any]:
    fields = asdict(detection)
    return {name: fields[name] for name in _NEVER_WITHHELD} if withhold else fields


def as_json(
    content: object, headers: Mapping[str, str] | None = None, status: int = 200
) -> Response:
    """In ASCII, since a reply may repeat half of a character."""
    return Response(json.dumps(content), status, headers, "application/json")
