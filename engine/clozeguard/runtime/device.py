"""What a graph needs from the hardware, and the buffers that it binds there."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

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


class Device(ABC):
    """The defaults suit a device that works on Python's own memory, at once."""

    name: str
    note: str
    """A sentence that says which device was chosen, and why if it may surprise."""
    limits: BatchLimits
    lanes = 1
    """How many batches of one graph may run at once."""
    survives_forks = True
    nodes_on_cpu: dict[str, list[str]]
    """For each graph, the compute operators that a GPU left to the CPU."""

    @abstractmethod
    def open_session(self, path: Path, weights: int) -> Any:
        """`weights` is the graph's bytes, or 0 where that is not known."""

    @abstractmethod
    def allocate(self, dtype: DTypeLike, count: int) -> Memory: ...

    def inputs_on_host(self, session: Any) -> frozenset[str]:
        """Those of a GPU's graph that only nodes on the CPU read."""
        return frozenset()

    def count_pinned(self) -> tuple[int, int]:
        """How many host buffers are page-locked, and out of how many."""
        return 0, 0

    def upload(self, memory: Memory, size: int) -> None:
        """Start to copy the first `size` bytes to the graph's side."""

    def download(self, memory: Memory, size: int) -> None:
        """Start to copy the first `size` bytes to Python's side."""

    @abstractmethod
    def launch(self, session: Any, binding: Any, shape: Shape, deadline: Deadline) -> None:
        """Start the graph, after the copies so far."""

    def synchronize(self) -> None:
        """Wait for all that was started."""

    def padded(self, shape: Shape, max_tokens: int, batch_tokens: int) -> Shape:
        """The shape to run a batch at."""
        return shape

    def warm_up_shapes(self, max_tokens: int, batch_tokens: int) -> list[Shape]:
        """The shapes to run once at load."""
        return []

    def call(self, function: Callable[[], Result]) -> Result:
        """Run a function on a thread that may use the device."""
        return function()

    def has_failed(self) -> bool:
        """Whether an error has left it unable to run anything."""
        return False

    def close(self) -> None:
        """Free the memory. Every session must be gone."""


class Buffer:
    """One flat array. A tensor is a prefix of it: a strided slice would be bound wrongly."""

    def __init__(self, device: Device, name: str, dtype: DTypeLike, capacity: int) -> None:
        self._device = device
        self._name = name
        self._memory = device.allocate(dtype, capacity)
        self._tensor = self._memory.host

    def upload(self) -> None:
        self._device.upload(self._memory, self._tensor.nbytes)

    def download(self) -> None:
        self._device.download(self._memory, self._tensor.nbytes)

    def shaped(self, shape: tuple[int, ...]) -> NDArray[Any]:
        """Return the array to fill and `upload`, or the one that `download` fills."""
        self._tensor = self._memory.host[: math.prod(shape)].reshape(shape)
        return self._tensor

    def bind(self, bind: Any, on_host: bool = False) -> None:
        tensor, device, address = self._tensor, self._device.name, self._memory.address
        if on_host:
            device, address = "cpu", self._memory.host.ctypes.data
        bind(self._name, device, 0, tensor.dtype.type, tensor.shape, address)
