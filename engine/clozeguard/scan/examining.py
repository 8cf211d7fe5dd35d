"""Pairs each row with its detection, wherever that is worked out."""

from collections.abc import Callable, Iterable, Iterator
from itertools import tee

from clozeguard.detection import Detection, Reason, Verdict
from clozeguard.detector import Detector
from clozeguard.method import Input
from clozeguard.readers import Record

Detect = Callable[[Iterable[Input]], Iterator[Detection]]
"""Gives a detection for each text, in order. It may read ahead."""

_UNREADABLE = Detection(verdict=Verdict.UNCHECKED, reason=Reason.INVALID_TEXT)


def examiner_for(detector: Detector, deadline_ms: float | None, singly: bool = False) -> Detect:
    if deadline_ms is None and not singly:
        return detector.detect_stream
    return lambda texts: (detector.detect(text, deadline_ms) for text in texts)


def examine_records(
    examiner: Detect, records: Iterable[Record]
) -> Iterator[tuple[Record, Detection]]:
    """A row that could not be read still gets a result, so that output lines up with input."""
    ahead, behind = tee(records)
    # An empty text stands in for such a row, or a long run of them would be read ahead whole.
    detections = examiner(each.texts if each.texts[1:] else "".join(each.texts) for each in ahead)
    for detection, record in zip(detections, behind, strict=True):
        yield record, _UNREADABLE if record.problem else detection


def has_failed(record: Record, detection: Detection) -> bool:
    return bool(record.problem) or detection.reason is Reason.MODEL_ERROR
