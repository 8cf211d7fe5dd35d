"""Continuous batching: whenever a model is free, it gets the rows that any texts have ready for it.

Short and long texts have a lane each, so that neither waits for the other.
"""

import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from clozeguard.method import Case, Work
from clozeguard.method.asks import Ask, Model
from clozeguard.method.pipeline import answer, faults_kept_to
from clozeguard.models import Choice, Cloze, Reading
from clozeguard.models.masked_model import Unmasked

LONG_TEXT = 400
"""In characters."""

_CHARACTERS_A_TOKEN = 4
# The share of the measured speed that the latest work decides.
_RECENCY = 0.05
# A long text's keys and values take tens of MB, so with this many no other text is begun.
_MOST_CACHES = 4
_STAGES = {"answer": "rank"} | dict.fromkeys(
    ["choose", "refill", "surprisals", "planted"], "unmask"
)


@dataclass(eq=False)
class Job:
    case: Case
    work: Work[Any]
    characters: int
    result: Future[Any] = field(default_factory=Future)
    """What the work returns. None if a fault or the deadline stopped it, as the case then says."""
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """In each stage. Texts in one batch each count all of its time."""
    queued_at: float = field(default_factory=time.perf_counter)
    ready_at: float = field(default_factory=time.perf_counter)
    ask: Ask | None = None
    answers: list[Any] = field(default_factory=list)

    def __post_init__(self) -> None:
        # It is stopped through its deadline, which also reaches work that has begun.
        self.result.set_running_or_notify_cancel()


class Lane:
    """A thread that takes its jobs in turn, a batch at a time."""

    def __init__(self, batch_tokens: int, on_batch: Callable[[int, int], None]) -> None:
        self._batch_tokens, self._on_batch = batch_tokens, on_batch
        self._jobs: set[Job] = set()
        self._ready: deque[Job] = deque()
        self._changed, self._is_closed = threading.Condition(), False
        self._busy_seconds = self._characters_done = 0.0
        self._counted_until = time.perf_counter()
        self._thread = threading.Thread(target=self._run, name="clozeguard", daemon=True)
        self._thread.start()

    @property
    def depth(self) -> int:
        return len(self._jobs)

    @property
    def expected_wait(self) -> float:
        """Seconds until its present jobs are done, at the speed of the latest ones."""
        with self._changed:
            waiting = sum(map(_weight, self._jobs))
            return waiting * self._busy_seconds / max(self._characters_done, 1)

    def add(self, jobs: list[Job]) -> None:
        with self._changed:
            if not self._jobs:
                self._counted_until = time.perf_counter()
            self._jobs.update(jobs)
            self._ready += jobs
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            for job in self._jobs:
                job.case.deadline.expire()
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while self._wait_for_jobs():
            self._step()

    def _wait_for_jobs(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._ready or self._is_closed)
            return bool(self._ready)

    def _step(self) -> None:
        """Begin the new jobs, and run one batch."""
        with self._changed:
            jobs, self._ready = list(self._ready), deque()
        jobs = [job for job in jobs if self._is_waiting(job)]
        batch = self._batch(jobs) if jobs else {}
        with self._changed:
            self._ready.extendleft(job for job in reversed(jobs) if job not in batch)
        if batch:
            going_on = self._answer(batch)
            with self._changed:
                self._ready += going_on

    def _is_waiting(self, job: Job) -> bool:
        if job.ask is None:
            job.seconds["queue"] = time.perf_counter() - job.queued_at
        return (job.ask is not None and not job.case.deadline.has_passed) or self._advance(
            job, None
        )

    def _batch(self, jobs: list[Job]) -> dict[Job, list[Hashable]]:
        """For the model that has been waited for longest in all, so that rarer asks gather."""
        waiting: dict[tuple[Model, Job | None], dict[Job, Sequence[Hashable]]] = defaultdict(dict)
        holding = [job for job in jobs if job.case.holds_cache]
        for job in holding if len(holding) >= _MOST_CACHES else jobs:
            assert job.ask
            model, queries, shared = job.ask
            waiting[model, None if shared else job][job] = queries[len(job.answers) :]
        now = time.perf_counter()
        # Squared, so that one job's long wait soon outweighs many short ones.
        chosen = max(
            waiting, key=lambda key: sum((now - job.ready_at) ** 2 for job in waiting[key])
        )
        # Rows that are rounded by their company must keep the company that they have alone.
        room = math.inf if chosen[1] else self._batch_tokens
        batch: dict[Job, list[Hashable]] = {}
        for job, queries in waiting[chosen].items():
            for query in queries:
                if batch and _tokens(query) > room:
                    break
                batch.setdefault(job, []).append(query)
                room -= _tokens(query)
        return batch

    def _answer(self, batch: dict[Job, list[Hashable]]) -> list[Job]:
        """Return the jobs that go on."""
        ask, started = next(iter(batch)).ask, time.perf_counter()
        assert ask
        rows = [query for queries in batch.values() for query in queries]
        self._on_batch(len(rows), sum(map(_tokens, rows)))
        try:
            replies = answer(ask.model, {job.case: queries for job, queries in batch.items()})
        except Exception as error:
            for job in batch:
                self._finish(job, error=error)
            return []
        seconds, going_on = time.perf_counter() - started, []
        for job in batch:
            job.seconds[_STAGES.get(ask.model.__name__, "classify")] += seconds
            if job.case not in replies:
                self._finish(job)
                continue
            job.answers += replies[job.case]
            assert job.ask
            if len(job.answers) < len(job.ask.queries) or self._advance(job, job.answers):
                job.ready_at = time.perf_counter()
                going_on.append(job)
        return going_on

    def _advance(self, job: Job, reply: Any) -> bool:
        """Take a job to its next ask. False if it is finished."""
        started, value = time.perf_counter(), None
        try:
            with faults_kept_to(job.case):
                try:
                    job.case.deadline.check()
                    while not (ask := job.work.send(reply)).queries:
                        reply = []
                    job.ask, job.answers = ask, []
                    job.seconds.setdefault("tokenize", time.perf_counter() - started)
                    return True
                except StopIteration as stop:
                    value = stop.value
        except Exception as error:
            self._finish(job, error=error)
        else:
            self._finish(job, value)
        return False

    def _finish(self, job: Job, value: object = None, error: Exception | None = None) -> None:
        with self._changed:
            self._jobs.remove(job)
            since, self._counted_until = self._counted_until, time.perf_counter()
            self._busy_seconds = self._busy_seconds * (1 - _RECENCY) + self._counted_until - since
            self._characters_done = self._characters_done * (1 - _RECENCY) + _weight(job)
        job.work.close()
        if error:
            job.result.set_exception(error)
        else:
            job.result.set_result(value)


def _weight(job: Job) -> int:
    """Even an empty text costs a pass, and a long one is cut."""
    return min(job.characters, 10 * LONG_TEXT) + 40


def _tokens(query: Any) -> int:
    if isinstance(query, Choice):
        query = query.cloze
    if isinstance(query, Reading | Cloze | Unmasked):
        query = query.ids or getattr(query, "text", "")
    return len(query) // _CHARACTERS_A_TOKEN + 1 if isinstance(query, str) else len(query)
