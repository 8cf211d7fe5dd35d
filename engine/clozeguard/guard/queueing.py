"""Takes texts from an event loop to two lanes, so that long ones hold up no short one."""

import asyncio
from collections.abc import Callable, Sequence

from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.guard.lanes import Lane
from clozeguard.guard.turns import LONG_TEXT, TimedJob


class Lanes:
    def __init__(
        self, batch_tokens: int, on_batch: Callable[[int, int], None] = lambda rows, tokens: None
    ) -> None:
        self.both = [Lane(batch_tokens, on_batch) for _ in range(2)]

    def lane_for(self, characters: int) -> Lane:
        return self.both[characters > LONG_TEXT]

    async def run(self, jobs: Sequence[TimedJob], until: Deadline = NO_DEADLINE) -> None:
        """Until they are done, or the time is up and each has its label. The rest is dropped."""
        for job in jobs:
            job.case.classifier.await_on(asyncio.get_running_loop())
        for lane in self.both:
            lane.add([job for job in jobs if self.lane_for(job.characters) is lane])
        results = [asyncio.wrap_future(job.done) for job in jobs]
        try:
            await asyncio.wait(results, timeout=until.seconds_left(), return_when="FIRST_EXCEPTION")
            pairs = zip(jobs, results, strict=True)
            unlabelled = [result for job, result in pairs if not job.case.is_labelled]
            if unlabelled and not _errors(results):
                await asyncio.wait(unlabelled, return_when="FIRST_EXCEPTION")
            errors = _errors(results)
        finally:
            for job, result in zip(jobs, results, strict=True):
                job.case.deadline.expire()
                result.cancel()
        if errors:
            raise errors[0]

    def stop(self) -> None:
        for lane in self.both:
            lane.stop()

    def close(self) -> None:
        for lane in self.both:
            lane.close()


def _errors(results: Sequence[asyncio.Future[None]]) -> list[BaseException]:
    return [error for each in results if each.done() and (error := each.exception())]
