"""One text's work in a lane, and the request whose share of the time it uses."""

import time
from collections import defaultdict
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from clozeguard.method import Case, Work
from clozeguard.method.asks import Ask

LONG_TEXT = 400
"""In characters."""


@dataclass(eq=False)
class Share:
    """Of one request in one lane."""

    jobs: set["Job"] = field(default_factory=set)
    """Those that are not finished."""
    seconds: float = 0.0
    """That the lane has spent on it."""
    began: float = field(default_factory=time.perf_counter)
    is_busy: bool = False
    """Some of its work is under way on a helper thread."""


@dataclass(eq=False)
class Job:
    case: Case
    work: Work[Any]
    characters: int
    result: Future[Any] = field(default_factory=Future)
    """What the work returns. None if a fault or the deadline stopped it, as the case then says."""
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """In each stage. Texts in one batch each count all of its time."""
    cost: float = 0.0
    """The same in all, but with only its own part of each batch."""
    queued_at: float = field(default_factory=time.perf_counter)
    ready_at: float = field(default_factory=time.perf_counter)
    ask: Ask | None = None
    answers: list[Any] = field(default_factory=list)
    share: Share = field(default_factory=Share)

    def __post_init__(self) -> None:
        # It is stopped through its deadline, which also reaches work that has begun.
        self.result.set_running_or_notify_cancel()

    @property
    def wants_a_model(self) -> bool:
        is_unanswered = self.ask is not None and len(self.answers) < len(self.ask.queries)
        return is_unanswered and not self.case.deadline.has_passed

    def charge(self, seconds: float) -> None:
        self.cost += seconds
        self.share.seconds += seconds


def weight(characters: int) -> int:
    """Even an empty text costs a pass, and a long one is cut."""
    return min(characters, 10 * LONG_TEXT) + 40
