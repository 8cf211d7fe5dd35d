"""The loaded models and their two lanes, and what may enter those."""

import asyncio
import logging
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.errors import BundleError, DeviceError, InputError, ModelError
from clozeguard.guard.components import Components
from clozeguard.guard.driver import log_fault
from clozeguard.guard.queueing import Lanes
from clozeguard.guard.turns import TimedJob
from clozeguard.loading import Engine, moderator_of
from clozeguard.moderation.moderator import Moderator
from clozeguard.server.config import ServerConfig
from clozeguard.server.metrics import Metrics
from clozeguard.server.refusals import RefusalError

logger = logging.getLogger("clozeguard")

_HEALTH_MS = 2000
CLASSIFIER_FAILED = "The classifier failed. See the server's log."


class Worker:
    moderator: Moderator

    def __init__(self, config: ServerConfig, metrics: Metrics) -> None:
        self._config, self._metrics = config, metrics
        self._engine: Engine | None = None
        self._lanes: Lanes | None = None
        self._swapping = threading.Lock()
        self._trouble: str | None = "The models are still loading."
        self._feedback_error = ""
        self._is_up: asyncio.Future[bool] | None = None
        self._loader = ThreadPoolExecutor(1, "clozeguard-loader")
        metrics.watch_queue(
            lambda: sum(lane.depth for lane in self._lanes.both) if self._lanes else 0
        )

    def start(self, load: Callable[[], Engine]) -> Future[Engine]:
        """Or start again: the models that are there serve until the new ones are ready."""
        return self._loader.submit(self._put_in_service, load)

    def close(self) -> None:
        self._loader.shutdown()
        if self._lanes:
            self._lanes.close()
        if self._engine:
            self._engine.close()

    @contextmanager
    def serving(self) -> Iterator[Components]:
        """With the latest feedback. Its models stay open for the block, even if others come."""
        with ExitStack() as held:
            with self._swapping:
                held.enter_context((engine := self.ready()).calls.under_way())
            yield self._refreshed(engine)

    def _refreshed(self, engine: Engine) -> Components:
        try:
            engine.refresh()
        except BundleError as error:
            # It is tried again with each request.
            if str(error) != self._feedback_error:
                logger.error("%s The earlier feedback stays in force.", error)
            self._feedback_error = str(error)
        return engine.components

    def ready(self) -> Engine:
        if any(lane.has_died for lane in (self._lanes.both if self._lanes else ())):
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
        assert self._lanes
        lane_for = self._lanes.lane_for
        for lane in set(map(lane_for, lengths)):
            texts, wait = lane.ahead_of([own for own in lengths if lane_for(own) is lane])
            if texts >= self._config.max_queue or wait > most_wait:
                retry = {"Retry-After": str(max(1, math.ceil(wait)))}
                raise RefusalError(429, "The queue is full.", retry)

    async def run(self, jobs: Sequence[TimedJob], until: Deadline = NO_DEADLINE) -> None:
        assert self._lanes
        try:
            await self._lanes.run(jobs, until)
        except Exception as error:
            raise await self._refusal(error) from None

    def _put_in_service(self, load: Callable[[], Engine]) -> Engine:
        engine, earlier = load(), self._engine
        # The earlier one remembers the senders' stopped posts.
        if not earlier or earlier.components.parameters.block != engine.components.parameters.block:
            self.moderator = moderator_of(engine.components, self._config.policy)
        rate = engine.false_alarm_rate
        self._metrics.calibrated_flag_rate.set(math.nan if rate is None else rate)
        tokens = engine.graphs.device.limits.tokens
        self._lanes = self._lanes or Lanes(tokens, self._metrics.count_batch)
        with self._swapping:
            self._engine, self._trouble = engine, None
        if earlier:
            earlier.close()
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
