"""Continuous batching: whenever a model is free, it gets the rows that any texts have ready for it.

A lane runs the graphs itself, since a batch is bounded. Our Python and someone else's function are
not, so those run on helper threads, and the lane goes on without a request that takes long.
"""

import logging
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

from clozeguard.method.pipeline import answer, faults_kept_to
from clozeguard.server.jobs import Job, Share, weight
from clozeguard.server.turns import Batch, next_batch, tokens_in

logger = logging.getLogger("clozeguard")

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
        self._ready: list[Job] = []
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

    def add(self, jobs: list[Job]) -> None:
        """Those of one request."""
        share = Share(set(jobs))
        for job in jobs:
            job.share = share
        with self._changed:
            self._shares.update([share] if jobs else [])
            self._ready += jobs
            self._changed.notify()
        if self.has_died:
            self._fail(jobs, RuntimeError())

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            for job in self._jobs():
                job.case.deadline.expire()
            self._changed.notify()
        self._thread.join()
        self._helpers.shutdown()

    def _jobs(self) -> list[Job]:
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
            where = "".join(traceback.format_tb(error.__traceback__))
            logger.error("A lane has died of %s:\n%s", type(error).__name__, where)
            self.has_died = True
            self._fail(self._jobs(), RuntimeError())

    def _free_jobs(self) -> list[Job]:
        with self._changed:
            return [job for job in self._ready if not job.share.is_busy]

    def _step(self) -> None:
        """Take each job to its next ask, and run one batch."""
        going_on: dict[Share, list[Job]] = defaultdict(list)
        for job in self._free_jobs():
            if not job.wants_a_model:
                going_on[job.share].append(job)
        for jobs in going_on.values():
            self._do(partial(self._advance_each, jobs), jobs, aside=True)
        if jobs := [job for job in self._free_jobs() if job.wants_a_model]:
            batch = next_batch(jobs, self._batch_tokens)
            is_opaque = next(iter(batch)).case.classifier.is_opaque
            self._do(partial(self._answer, batch), list(batch), aside=is_opaque)

    def _do(self, work: Callable[[], None], jobs: list[Job], aside: bool) -> None:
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

    def _answer(self, batch: Batch) -> None:
        ask, started = next(iter(batch)).ask, time.perf_counter()
        assert ask
        tokens = {job: sum(map(tokens_in, queries)) for job, queries in batch.items()}
        self._on_batch(sum(map(len, batch.values())), total := sum(tokens.values()))
        try:
            replies = answer(ask.model, {job.case: queries for job, queries in batch.items()})
        except Exception as error:
            self._fail(batch, error)
            return
        now = time.perf_counter()
        for job in batch:
            job.seconds[_STAGES.get(ask.model.__name__, "classify")] += now - started
            job.charge((now - started) * tokens[job] / max(total, 1))
            job.ready_at = now
            if job.case in replies:
                job.answers += replies[job.case]
            elif self._take_out(job):
                job.result.set_result(None)

    def _advance_each(self, jobs: list[Job]) -> None:
        for job in jobs:
            try:
                self._advance(job)
            except Exception as error:
                self._fail([job], error)

    def _advance(self, job: Job) -> None:
        """To its next ask, or to its end."""
        started, value = time.perf_counter(), None
        job.seconds.setdefault("queue", started - job.queued_at)
        with faults_kept_to(job.case):
            job.case.deadline.check()
            try:
                job.ask, job.answers = job.work.send(job.answers if job.ask else None), []  # type: ignore[arg-type]
            except StopIteration as stop:
                value = stop.value
                job.charge(time.perf_counter() - started)
                self._count_speed(job)
            else:
                job.charge(spent := time.perf_counter() - started)
                job.seconds.setdefault("tokenize", spent)
                return
        if self._take_out(job):
            job.result.set_result(value)

    def _count_speed(self, job: Job) -> None:
        """Only by jobs that were examined to the end. One that is dropped is done in no time."""
        if job.ask is not None:
            with self._changed:
                self._seconds_spent = self._seconds_spent * (1 - _RECENCY) + job.cost
                self._weight_done = self._weight_done * (1 - _RECENCY) + weight(job.characters)

    def _fail(self, jobs: Iterable[Job], error: Exception) -> None:
        for job in filter(self._take_out, jobs):
            job.result.set_exception(error)

    def _take_out(self, job: Job) -> bool:
        """False if that was done before."""
        with self._changed:
            if job not in job.share.jobs:
                return False
            job.share.jobs.remove(job)
            if not job.share.jobs:
                self._shares.remove(job.share)
            self._changed.notify()
        return True
