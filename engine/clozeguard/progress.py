"""How far a long job is. It goes to a logger, which the command line shows."""

import logging
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

logger = logging.getLogger("clozeguard.progress")
report = logger.info


def with_progress(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    """Log each item at DEBUG, and each tenth of the work at INFO."""
    for done, item in enumerate(items, start=1):
        yield item
        is_tenth = done * 10 // total > (done - 1) * 10 // total
        level = logging.INFO if is_tenth else logging.DEBUG
        logger.log(level, "%s: %d of %d", description, done, total, extra={"is_count": True})
