"""Continuous batching: whenever a model is free, it gets the rows that any texts have ready for it.

A lane runs the graphs itself, since a batch is bounded. Our Python and someone else's function are
not, so those run on helper threads, and the lane goes on without a request that takes long.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from clozeguard.guard.driver import answer, log_fault, next_batch, tokens_in
from clozeguard.guard.turns import Share, TimedJob, weight, whose_turn

# The share of the measured speed that the latest job decides.
_RECENCY = 0.05
_PATIENCE_SECONDS, _MOST_HELPERS = 0.1, 256
_STAGES = {"answer": "rank"} | dict.fromkeys(
    ["choose", "refill", "surprisals", "planted"], "unmask"
)


class Lane:
    """A thread that takes its jobs in turn, a batch at a time."""

    def __init__(self, batch_tokens: int, on_batch: Callable[[int, int], None]) -> None:
        self.has_died = False
        self._batch_tokens, self._on_batch = batch_tokens, on_batch
        self._shares: set[Share] = set()
        self._ready: list[TimedJob] = []
        self._changed, self._is_closed = threading.Condition(), False
        self._seconds_spent = self._weight_done = 0.0
        self._helpers = ThreadPoolExecutor(_MOST_HELPERS, "clozeguard-helper")
        self._thread = threading.Thread(target=self._run, name="clozeguard", daemon=True)
        self._thread.start()

    @property
    def depth(self) -> int:
        return len(self._jobs())

    def ahead_of(self, lengths: Sequence[int]) -> tuple[int, float]:
        """The texts and the seconds that a request of so many characters would wait for.

        The time is shared, so no other request counts for more than this one's size.
        """
        own, texts, waiting = sum(map(weight, lengths)), 0, 0
        with self._changed:
            for share in self._shares:
                texts += min(len(share.jobs), len(lengths))
                waiting += min(sum(weight(job.characters) for job in share.jobs), own)
            return texts, waiting * self._seconds_spent / max(self._weight_done, 1)

    def add(self, jobs: list[TimedJob]) -> None:
        """Those of one request."""
        share = Share(set(jobs))
        for job in jobs:
            job.share = share
        with self._changed:
            self._shares.update([share] if jobs else [])
            self._ready += jobs
            self._changed.notify()
        if self.has_died:
            self._finish(jobs, RuntimeError())

    def stop(self) -> None:
        """It does not wait, so any thread may call it."""
        with self._changed:
            self._is_closed = True
            for job in self._jobs():
                job.case.deadline.expire()
            self._changed.notify()

    def close(self) -> None:
        self.stop()
        self._thread.join()
        self._helpers.shutdown()

    def _jobs(self) -> list[TimedJob]:
        with self._changed:
            return [job for share in self._shares for job in share.jobs]

    def _run(self) -> None:
        def is_done() -> bool:
            return self.has_died or (self._is_closed and not self._shares)

        while not is_done():
            with self._changed:
                self._changed.wait_for(lambda: self._free_jobs() or is_done())
            self._guarded(self._step)

    def _guarded(self, work: Callable[[], None]) -> None:
        """A fault here is our own, and no text's."""
        try:
            work()
        except BaseException as error:
            log_fault("A lane has died of", error)
            self.has_died = True
            self._finish(self._jobs(), RuntimeError())

    def _free_jobs(self) -> list[TimedJob]:
        with self._changed:
            return [job for job in self._ready if not job.share.is_busy]

    def _step(self) -> None:
        """Take each job to its next ask, and run one batch."""
        going_on: dict[Share, list[TimedJob]] = defaultdict(list)
        for job in self._free_jobs():
            if not job.wants_a_model:
                going_on[job.share].append(job)
        for jobs in going_on.values():
            self._do(partial(self._advance, jobs), jobs, aside=True)
        if jobs := [job for job in self._free_jobs() if job.wants_a_model]:
            batch = next_batch(whose_turn(jobs), self._batch_tokens)
            is_opaque = next(iter(batch)).case.classifier.is_opaque
            self._do(partial(self._answer, batch), list(batch), aside=is_opaque)

    def _do(self, work: Callable[[], None], jobs: list[TimedJob], aside: bool) -> None:
        def mark(is_busy: bool) -> None:
            for job in jobs:
                job.share.is_busy = is_busy

        def work_and_queue_again() -> None:
            self._guarded(work)
            with self._changed:
                mark(False)
                self._ready += (job for job in jobs if job in job.share.jobs)
                self._changed.notify()

        with self._changed:
            mark(True)
            taken = set(jobs)
            self._ready = [job for job in self._ready if job not in taken]
        if aside:
            wait([self._helpers.submit(work_and_queue_again)], _PATIENCE_SECONDS)
        else:
            work_and_queue_again()

    def _answer(self, batch: Mapping[TimedJob, list[Any]]) -> None:
        tokens = {job: sum(map(tokens_in, queries)) for job, queries in batch.items()}
        self._on_batch(sum(map(len, batch.values())), total := sum(tokens.values()))
        started = time.perf_counter()
        answer(batch)
        seconds = time.perf_counter() - started
        for job in batch:
            assert job.ask
            job.seconds[_STAGES.get(job.ask.model.__name__, "classify")] += seconds
            job.charge(seconds * tokens[job] / max(total, 1))

    def _advance(self, jobs: list[TimedJob]) -> None:
        for job in jobs:
            started = time.perf_counter()
            job.seconds.setdefault("queue", started - job.queued_at)
            try:
                goes_on = job.advance()
            except Exception as error:
                self._finish([job], error)
                continue
            job.charge(spent := time.perf_counter() - started)
            job.seconds.setdefault("tokenize", spent)
            if not goes_on:
                self._count_speed(job)
                self._finish([job])

    def _count_speed(self, job: TimedJob) -> None:
        """Only by jobs that were examined to the end. One that is dropped is done in no time."""
        if job.case.is_labelled and not job.case.deadline.has_passed:
            with self._changed:
                self._seconds_spent = self._seconds_spent * (1 - _RECENCY) + job.cost
                self._weight_done = self._weight_done * (1 - _RECENCY) + weight(job.characters)

    def _finish(self, jobs: Iterable[TimedJob], error: Exception | None = None) -> None:
        for job in jobs:
            with self._changed:
                if job not in job.share.jobs:
                    continue
                job.share.jobs.remove(job)
                if not job.share.jobs:
                    self._shares.remove(job.share)
                self._changed.notify()
            if error:
                job.done.set_exception(error)
            else:
                job.done.set_result(None)
