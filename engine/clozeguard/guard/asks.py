"""How a check asks a model: it yields its queries, and is sent the answers."""

from collections.abc import Callable, Generator, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from clozeguard.deadline import Deadline
from clozeguard.detection import Reason
from clozeguard.errors import ModelError

Model = Callable[[list[Any], Deadline], list[Any]]


class Ask(NamedTuple):
    model: Model
    queries: Sequence[Hashable]
    shared: bool = True
    """Whether other texts' queries may join its batch."""


Result = TypeVar("Result")
Work = Generator[Ask, list[Any], Result]


class UncheckedError(Exception):
    """Ends the work on one text."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


def require_finite(model: str, *outputs: Any) -> None:
    """NaN is over no threshold, so it would pass for clean."""
    if not all(np.isfinite(output).all() for output in outputs if output is not None):
        raise ModelError(f"The {model} gave NaN or infinity.")
