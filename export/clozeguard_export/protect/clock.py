"""The time that the user allows."""

import math
import time

from clozeguard import InputError
from clozeguard.deadline import Deadline

# Kept back for a last step that runs long, and for the report.
_SPARE_SHARE, _SPARE_SECONDS = 0.02, 4


class Clock:
    def __init__(self, minutes: float) -> None:
        if not 0 < minutes < math.inf:
            raise InputError(f"--minutes must be above 0, not {minutes}.")
        self.minutes = minutes
        self.spent_earlier = 0.0
        """By runs that were stopped."""
        self._started = time.monotonic()

    @property
    def spent(self) -> float:
        return self.spent_earlier + time.monotonic() - self._started

    @property
    def left(self) -> float:
        return max(0.0, 60 * self.minutes * (1 - _SPARE_SHARE) - _SPARE_SECONDS - self.spent)

    def share(self, share: float) -> Deadline:
        """Of what is left."""
        return Deadline(1000 * share * self.left)
