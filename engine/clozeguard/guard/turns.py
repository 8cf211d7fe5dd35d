"""Whose turn it is in a lane: each request gets an even share of the time, within the memory."""

import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from copy import copy
from dataclasses import dataclass, field

from clozeguard.detection import Detection, Reason
from clozeguard.guard.case import Case, Method
from clozeguard.guard.driver import Job
from clozeguard.guard.verdict import detection_of

LONG_TEXT = 400
"""In characters."""
# A long text's keys and values take tens of MB, so with this many no other text is begun.
_MOST_CACHES = 4
# What any request may use, before it is held to an even share of the time.
_FREE_SECONDS = 0.25


@dataclass(eq=False)
class Share:
    """Of one request in one lane."""

    jobs: set["TimedJob"] = field(default_factory=set)
    """Those that are not finished."""
    seconds: float = 0.0
    """That the lane has spent on it."""
    began: float = field(default_factory=time.perf_counter)
    is_busy: bool = False
    """Some of its work is under way on a helper thread."""


class TimedJob(Job):
    def __init__(self, case: Case, characters: int, method: Method | None = None) -> None:
        super().__init__(case, method)
        self.characters, self.share, self.queued_at = characters, Share(), time.perf_counter()
        self.seconds: dict[str, float] = defaultdict(float)
        """In each stage. Texts in one batch each count all of its time."""
        self.cost = 0.0
        """The same in all, but with only its own part of each batch."""
        self.done: Future[None] = Future()
        # It is stopped through its deadline, which also reaches work that has begun.
        self.done.set_running_or_notify_cancel()

    @property
    def detection(self) -> Detection:
        """As it stands. The lane may not have noticed yet that the time is up."""
        return getattr(self.case, "detection", None) or detection_of(
            copy(self.case), Reason.DEADLINE
        )

    def charge(self, seconds: float) -> None:
        self.cost += seconds
        self.share.seconds += seconds


def weight(characters: int) -> int:
    """Even an empty text costs a pass, and a long one is cut."""
    return min(characters, 10 * LONG_TEXT) + 40


def whose_turn(jobs: Sequence[TimedJob]) -> Sequence[TimedJob]:
    # A request that waits its turn keeps its caches, so there is room for those of a few.
    fair = _within_their_share(_within_memory(jobs, 3 * _MOST_CACHES))
    return _within_memory(fair, _MOST_CACHES)


def _within_their_share(jobs: Sequence[TimedJob]) -> Sequence[TimedJob]:
    """Or where all are past it, those of the request that is least so."""
    shares, now = {job.share for job in jobs}, time.perf_counter()
    excess = {each: each.seconds - (now - each.began) / len(shares) for each in shares}
    most = max(min(excess.values()), _FREE_SECONDS)
    return [job for job in jobs if excess[job.share] <= most]


def _within_memory(jobs: Sequence[TimedJob], most_caches: int) -> Sequence[TimedJob]:
    holding = [job for job in jobs if job.case.holds_cache]
    return holding if len(holding) >= most_caches else jobs
