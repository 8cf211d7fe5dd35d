"""The loaded models and their two lanes, and what may enter those."""

import asyncio
import logging
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.errors import BundleError, DeviceError, InputError, ModelError
from clozeguard.guard.components import Components
from clozeguard.guard.driver import examine_texts, log_fault
from clozeguard.guard.lanes import Lane
from clozeguard.guard.turns import LONG_TEXT, TimedJob
from clozeguard.loading import Engine, moderator_of
from clozeguard.moderation.moderator import Moderator
from clozeguard.server.config import ServerConfig
from clozeguard.server.metrics import Metrics
from clozeguard.server.refusals import RefusalError

logger = logging.getLogger("clozeguard")

# Misspelt and plain, short and long, so that every graph runs and takes its memory.
_WARM_UP_TEXTS = ("a stunwning piece of visual poetry", "the plot is a flaccid mess " * 8)
_HEALTH_MS = 2000
CLASSIFIER_FAILED = "The classifier failed. See the server's log."


class Worker:
    moderator: Moderator

    def __init__(self, config: ServerConfig, metrics: Metrics) -> None:
        self._config, self._metrics = config, metrics
        self._engine: Engine | None = None
        self._lanes: list[Lane] = []
        """For short texts, and for long ones."""
        self._trouble: str | None = "The models are still loading."
        self._feedback_error = ""
        self._is_up: asyncio.Future[bool] | None = None
        self._loader = ThreadPoolExecutor(1, "clozeguard-loader")
        metrics.watch_queue(lambda: sum(lane.depth for lane in self._lanes))

    def start(self, load: Callable[[], Engine]) -> Future[Engine]:
        return self._loader.submit(self._warm_up, load)

    def close(self) -> None:
        self._loader.shutdown()
        for lane in self._lanes:
            lane.close()
        if self._engine:
            self._engine.close()

    def components(self) -> Components:
        """With the latest feedback."""
        try:
            (engine := self.ready()).refresh()
        except BundleError as error:
            # It is tried again with each request.
            if str(error) != self._feedback_error:
                logger.error("%s The earlier feedback stays in force.", error)
            self._feedback_error = str(error)
        return engine.components

    def ready(self) -> Engine:
        if any(lane.has_died for lane in self._lanes):
            self._trouble = "A worker thread has died. See the log, and restart the server."
        if self._trouble or self._engine is None:
            raise RefusalError(503, str(self._trouble))
        return self._engine

    async def check_health(self) -> None:
        classifier = self.ready().components.classifier
        # The route is open to anyone, so those who come together share one question.
        if self._is_up is None or self._is_up.done():
            asking = asyncio.to_thread(classifier.is_up, Deadline(_HEALTH_MS))
            self._is_up = asyncio.ensure_future(asking)
        if not await asyncio.shield(self._is_up):
            raise RefusalError(503, "The classifier does not answer.")

    def check_room(self, lengths: Sequence[int]) -> None:
        """For texts of so many characters."""
        self.ready()
        most_wait = (self._config.max_wait_ms or math.inf) / 1000
        for lane in set(map(self._lane_for, lengths)):
            texts, wait = lane.ahead_of([own for own in lengths if self._lane_for(own) is lane])
            if texts >= self._config.max_queue or wait > most_wait:
                retry = {"Retry-After": str(max(1, math.ceil(wait)))}
                raise RefusalError(429, "The queue is full.", retry)

    async def run(self, jobs: Sequence[TimedJob], until: Deadline = NO_DEADLINE) -> None:
        """Until they are done, or the time is up and each has its label. The rest is dropped."""
        for lane in self._lanes:
            lane.add([job for job in jobs if self._lane_for(job.characters) is lane])
        results = [asyncio.wrap_future(job.done) for job in jobs]
        try:
            await asyncio.wait(results, timeout=until.seconds_left(), return_when="FIRST_EXCEPTION")
            unlabelled = [
                result
                for job, result in zip(jobs, results, strict=True)
                if not job.case.is_labelled
            ]
            if unlabelled and not _errors(results):
                await asyncio.wait(unlabelled, return_when="FIRST_EXCEPTION")
            errors = _errors(results)
        finally:
            for job, result in zip(jobs, results, strict=True):
                job.case.deadline.expire()
                result.cancel()
        if errors:
            raise await self._refusal(errors[0])

    def _lane_for(self, characters: int) -> Lane:
        return self._lanes[characters > LONG_TEXT]

    def _warm_up(self, load: Callable[[], Engine]) -> Engine:
        self._engine = engine = load()
        self.moderator = moderator_of(engine.components, self._config.policy)
        if not engine.components.classifier.is_opaque:
            list(examine_texts(_WARM_UP_TEXTS, engine.components))
        if engine.false_alarm_rate is not None:
            self._metrics.calibrated_flag_rate.set(engine.false_alarm_rate)
        tokens = engine.graphs.device.limits.tokens
        self._lanes = [Lane(tokens, self._metrics.count_batch) for _ in range(2)]
        self._trouble = None
        return engine

    async def _refusal(self, error: BaseException) -> RefusalError:
        if isinstance(error, InputError):
            return RefusalError(422, str(error))
        if isinstance(error, ModelError):
            # Its message may name the classifier's URL.
            logger.error("%s", error)
            return RefusalError(424, CLASSIFIER_FAILED)
        log_fault("A request failed with", error)
        with suppress(RefusalError):
            device = self.ready().graphs.device
            if isinstance(error, DeviceError) and await asyncio.to_thread(device.has_failed):
                logger.error("%s", error)
                self._trouble = "The GPU has failed for good. Restart the server."
        return RefusalError(424, "The detector failed. See the server's log.")


def _errors(results: Sequence[asyncio.Future[None]]) -> list[BaseException]:
    return [error for each in results if each.done() and (error := each.exception())]
