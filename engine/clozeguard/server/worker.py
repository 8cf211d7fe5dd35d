"""The one thread that runs the detector, and the bounded queue in front of it."""

import asyncio
import logging
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.detector import Detector
from clozeguard.errors import InputError, ModelError
from clozeguard.server.metrics import Metrics
from clozeguard.server.refusals import RefusalError

logger = logging.getLogger("clozeguard")

Result = TypeVar("Result")

# Misspelt and plain, short and long, so that every graph runs and takes its memory.
_WARM_UP_TEXTS = ("a stunwning piece of visual poetry", "the plot is a flaccid mess " * 8)


class Worker:
    """One request at a time, since each model run already uses every core."""

    def __init__(self, max_queue: int, metrics: Metrics) -> None:
        self.detector: Detector | None = None
        """None until it is warm."""
        self._max_queue, self._metrics = max_queue, metrics
        self._depth = 0
        self._thread = ThreadPoolExecutor(1, "clozeguard")
        metrics.queue_depth.set_function(lambda: self._depth)

    def start(self, load: Callable[[], Detector]) -> Future[Detector]:
        return self._thread.submit(self._warm_up, load)

    def close(self) -> None:
        self._thread.shutdown()
        if self.detector:
            self.detector.close()

    def ready_detector(self) -> Detector:
        if self.detector is None:
            raise RefusalError(503, "The models are still loading.")
        return self.detector

    def check_room(self) -> None:
        self.ready_detector()
        if self._depth >= self._max_queue:
            raise RefusalError(429, "The queue is full.")

    async def run(
        self, work: Callable[[Detector], Result], texts: int, start_by: Deadline = NO_DEADLINE
    ) -> Result | None:
        """None if `start_by` passes while the work is still waiting."""
        self.check_room()
        self._depth += texts
        job = self._thread.submit(self._do, work, start_by, time.perf_counter())

        def leave(finished: asyncio.Future[Result | None]) -> None:
            self._depth -= texts

        # Work that was given up counts until the thread drops it, since it holds memory till then.
        result = asyncio.wrap_future(job)
        result.add_done_callback(leave)
        await asyncio.wait([result], timeout=start_by.seconds_left())
        return await asyncio.shield(result) if job.running() or job.done() else None

    def _warm_up(self, load: Callable[[], Detector]) -> Detector:
        detector = load()
        detector.detect_many(_WARM_UP_TEXTS)
        if detector.false_alarm_rate is not None:
            self._metrics.calibrated_flag_rate.set(detector.false_alarm_rate)
        self.detector = detector
        return detector

    def _do(
        self, work: Callable[[Detector], Result], start_by: Deadline, queued_at: float
    ) -> Result | None:
        detector, stages = self.ready_detector(), self._metrics.stage_seconds
        before, started = detector.stage_seconds, time.perf_counter()
        stages.labels("queue").observe(started - queued_at)
        if start_by.seconds_left() == 0:
            return None
        try:
            result = work(detector)
        except InputError as error:
            raise RefusalError(422, str(error)) from None
        except ModelError as error:
            raise RefusalError(424, str(error)) from None
        except RefusalError:
            raise
        except Exception as error:
            # Without its message, which may quote the text.
            where = "".join(traceback.format_tb(error.__traceback__))
            logger.error("A request failed with %s:\n%s", type(error).__name__, where)
            raise RefusalError(424, "The detector failed. See the server's log.") from None
        stages.labels("work").observe(time.perf_counter() - started)
        for stage, seconds in detector.stage_seconds.items():
            if seconds > before[stage]:
                stages.labels(stage).observe(seconds - before[stage])
        return result
