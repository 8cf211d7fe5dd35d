"""Pairs each row with its detection, wherever that is worked out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import tee
from typing import NamedTuple

from clozeguard.detection import Detection, Reason, Verdict, labels_in
from clozeguard.detector import Detector
from clozeguard.guard.case import Input
from clozeguard.moderation.moderator import Moderator
from clozeguard.readers import Record
from clozeguard.readers.records import field_of
from clozeguard.readers.values import NotFinite

Detect = Callable[[Iterable[Input]], Iterator[Detection]]
"""Gives a detection for each text, in order. It may read ahead."""

# What an examiner takes for invalid text.
_UNREADABLE = "\ud800"
_RECALLED = ("repaired_text", "language")


class Senders(NamedTuple):
    """Second tries are noticed here, where the rows are in order, and not by each examiner."""

    column: str
    moderator: Moderator
    side: int
    """The place of the guarded text in a row."""

    def decide(self, record: Record, found: Detection) -> Detection:
        if (sender := self._sender(record)) is None:
            return found
        return self.moderator.decide(found, record.texts[self.side], sender)

    def recall(self, record: Record, written: Mapping[str, object]) -> None:
        """Remember a row that an earlier run stopped, from what that wrote about it."""
        label, verdict = str(written["predicted_label"] or ""), Verdict(str(written["verdict"]))
        labels = labels_in(label)
        if verdict is Verdict.ADVERSARIAL or not set(self.moderator.policy.block).isdisjoint(
            labels
        ):
            repaired, language = (str(written.get(name) or "") or None for name in _RECALLED)
            found = Detection(
                verdict=verdict,
                label=label,
                labels=labels,
                repaired_text=repaired,
                language=language,
            )
            if (sender := self._sender(record)) is not None:
                self.moderator.is_second_try(found, record.texts[self.side], sender)

    def _sender(self, record: Record) -> str | None:
        sender = None if record.problem else field_of(record.fields, self.column)
        return None if sender in (None, "") or isinstance(sender, NotFinite) else str(sender)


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
