"""A time limit on one text."""

import math
import threading
import time
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import TypeVar

from clozeguard.errors import InputError

# Another thread may expire a deadline at any time.
_CHECK_EVERY_SECONDS = 0.1
_Item = TypeVar("_Item")


class DeadlineExceededError(Exception):
    """Stops a stage. The pipeline turns it into an unchecked result."""


class Deadline:
    end: float

    def __init__(self, milliseconds: float | None = None) -> None:
        if milliseconds is None:
            self.end = math.inf
        elif isinstance(milliseconds, Real) and milliseconds >= 0:
            self.end = time.monotonic() + float(milliseconds) / 1000
        else:
            raise InputError(f"deadline_ms must be a number, 0 or more, not {milliseconds!r}.")

    @property
    def has_passed(self) -> bool:
        return time.monotonic() >= self.end

    def expire(self) -> None:
        """From any thread. The work stops at its next check."""
        self.end = -math.inf

    def bring_forward(self, other: "Deadline") -> None:
        self.end = min(self.end, other.end)

    def check(self) -> None:
        if self.has_passed:
            raise DeadlineExceededError

    def over(self, items: Iterable[_Item]) -> Iterator[_Item]:
        """For a long loop of quick steps."""
        for item in items:
            self.check()
            yield item

    def wait(self, seconds: float, event: threading.Event | None = None) -> bool:
        """For so long, or until the event. Whether that came."""
        event, until = event or threading.Event(), time.monotonic() + seconds
        while not event.wait(min(min(until, self.end) - time.monotonic(), _CHECK_EVERY_SECONDS)):
            if time.monotonic() >= until:
                return False
            self.check()
        return True

    def seconds_left(self) -> float | None:
        """None where there is no limit."""
        left = max(0.0, self.end - time.monotonic())
        return None if left >= threading.TIMEOUT_MAX else left


NO_DEADLINE = Deadline()
