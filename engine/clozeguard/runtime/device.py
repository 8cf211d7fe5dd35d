"""What a graph needs from the hardware. The pipeline and the binding code are the same on all."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from numpy.typing import DTypeLike, NDArray

from clozeguard.deadline import Deadline
from clozeguard.runtime.batching import BatchLimits, Shape

Result = TypeVar("Result")


@dataclass(frozen=True)
class Memory:
    host: NDArray[Any]
    """What Python reads and writes."""
    address: int
    """What the graph reads and writes: the same memory on a CPU, its twin on a GPU."""


class Device(Protocol):
    name: str
    note: str
    """A sentence that says which device was chosen, and why if it may surprise."""
    limits: BatchLimits
    nodes_on_cpu: dict[str, list[str]]
    """For each graph, the compute operators that a GPU left to the CPU."""

    def open_session(self, path: Path) -> Any: ...

    def allocate(self, dtype: DTypeLike, count: int) -> Memory: ...

    def count_pinned(self) -> tuple[int, int]:
        """How many host buffers are page-locked, and out of how many."""

    def upload(self, memory: Memory, size: int) -> None:
        """Start to copy the first `size` bytes to the graph's side."""

    def download(self, memory: Memory, size: int) -> None:
        """Start to copy the first `size` bytes to Python's side."""

    def launch(self, session: Any, binding: Any, shape: Shape, deadline: Deadline) -> None:
        """Start the graph, after the copies so far."""

    def synchronize(self) -> None:
        """Wait for all that was started."""

    def padded(self, shape: Shape, max_tokens: int, batch_tokens: int) -> Shape:
        """The shape to run a batch at."""

    def warm_up_shapes(self, max_tokens: int, batch_tokens: int) -> list[Shape]:
        """The shapes to run once at load."""

    def call(self, function: Callable[[], Result]) -> Result:
        """Run a function on a thread that may use the device."""

    def close(self) -> None:
        """Free the memory. Every session must be gone."""
