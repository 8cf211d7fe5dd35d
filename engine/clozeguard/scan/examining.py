"""Pairs each row with its detection, wherever that is worked out."""

from collections.abc import Callable, Iterable, Iterator
from itertools import tee
from typing import NamedTuple

from clozeguard.detection import Detection, Reason
from clozeguard.detector import Detector
from clozeguard.method import Input
from clozeguard.moderation.moderator import Moderator
from clozeguard.readers import Record
from clozeguard.readers.records import field_of

Detect = Callable[[Iterable[Input]], Iterator[Detection]]
"""Gives a detection for each text, in order. It may read ahead."""

# What an examiner takes for invalid text.
_UNREADABLE = "\ud800"


class Senders(NamedTuple):
    """Second tries are noticed here, where the rows are in order, and not by each examiner."""

    column: str
    moderator: Moderator
    side: int
    """The place of the guarded text in a row."""

    def decide(self, record: Record, found: Detection) -> Detection:
        sender = None if record.problem else field_of(record.fields, self.column)
        if sender in (None, ""):
            return found
        return self.moderator.decide(found, record.texts[self.side], str(sender))


def examiner_for(detector: Detector, deadline_ms: float | None, singly: bool = False) -> Detect:
    if deadline_ms is None and not singly:
        return detector.detect_stream
    return lambda texts: (detector.detect(text, deadline_ms) for text in texts)


def examine_records(
    examiner: Detect, records: Iterable[Record], senders: Senders | None = None
) -> Iterator[tuple[Record, Detection]]:
    """A row that could not be read still gets a result, so that output lines up with input."""
    ahead, behind = tee(records)
    for found, record in zip(examiner(map(_input_of, ahead)), behind, strict=True):
        yield record, senders.decide(record, found) if senders else found


def _input_of(record: Record) -> Input:
    if record.problem:
        return _UNREADABLE
    return record.texts if record.texts[1:] else record.texts[0]


def has_failed(record: Record, detection: Detection) -> bool:
    return bool(record.problem) or detection.reason is Reason.MODEL_ERROR
