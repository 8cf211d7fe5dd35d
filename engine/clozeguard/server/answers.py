"""Works out what a request asks for, and what of that the client may see."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, cast

from clozeguard.bundle import Side
from clozeguard.deadline import Deadline
from clozeguard.detection import Classification, Detection, Reason
from clozeguard.detector import Detector
from clozeguard.server.refusals import RefusalError
from clozeguard.server.schemas import Parts

# All else tells an attacker how near a text came to passing, or which word gave it away.
_NEVER_WITHHELD = (
    *("verdict", "reason", "label", "labels", "confidence", "probabilities", "logits"),
    *("word_count", "truncated"),
)


@dataclass(frozen=True)
class Predicted:
    classification: Classification
    detection: Detection

    def ranking(self, raw: bool) -> list[dict[str, object]]:
        scores = self.classification.logits if raw else self.classification.probabilities
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        return [{"score": scores[label], "label": label} for label in ranked]


def detect(
    detector: Detector, batch: Sequence[Parts], deadline: Deadline, side: Side | None = None
) -> list[Detection]:
    seconds = deadline.seconds_left()
    # The detector answers a pair with `sentence_pair`.
    texts = [parts[0] if len(parts) == 1 else cast(str, parts) for parts in batch]
    milliseconds = None if seconds is None else seconds * 1000
    return detector.detect_many(texts, milliseconds, truncation_side=side)


def predict(
    detector: Detector,
    batch: Sequence[Parts],
    deadline: Deadline,
    truncate: bool,
    side: Side | None,
) -> list[Predicted]:
    """The classifier must answer, even for an input that the detector leaves unchecked."""
    if not truncate and not all(detector.fits(*parts) for parts in batch):
        raise RefusalError(422, 'An input has too many tokens. Send "truncate": true to cut it.')
    predictions = []
    for parts, found in zip(batch, detect(detector, batch, deadline, side), strict=True):
        if found.logits:
            numbers = found.probabilities, found.logits
            classification = Classification(*numbers, found.truncated, found.label, found.labels)
        else:
            classification = detector.classify(*parts, truncation_side=side)
        predictions.append(Predicted(classification, found))
    return predictions


def verdict_headers(predictions: Sequence[Predicted], withhold: bool) -> dict[str, str]:
    """Each lists a value for each input."""
    values: dict[str, Callable[[Predicted], Reason | str | float | None]] = {
        "verdict": lambda each: each.detection.verdict,
        "reason": lambda each: each.detection.reason,
        "truncated": lambda each: str(each.classification.truncated).lower(),
    }
    if not withhold:
        values["score"] = lambda each: each.detection.score
    return {
        f"x-clozeguard-{name}": ",".join(
            "-" if value is None else str(value) for value in map(value_of, predictions)
        )
        for name, value_of in values.items()
    }


def shown(detection: Detection, withhold: bool) -> dict[str, Any]:
    fields = asdict(detection)
    return {name: fields[name] for name in _NEVER_WITHHELD} if withhold else fields
