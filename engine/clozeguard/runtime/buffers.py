"""Memory that is allocated once and bound to a graph's inputs and outputs."""

import math
from typing import Any

from numpy.typing import DTypeLike, NDArray

from clozeguard.runtime.device import Device


class Buffer:
    """One flat array. A tensor is a prefix of it: a strided slice would be bound wrongly."""

    def __init__(self, device: Device, name: str, dtype: DTypeLike, capacity: int) -> None:
        self._device = device
        self._name = name
        self._memory = device.allocate(dtype, capacity)
        self._tensor = self._memory.host

    def bind_input(self, binding: Any, shape: tuple[int, ...]) -> NDArray[Any]:
        """Return the array to fill and then `upload`."""
        return self._bind(binding.bind_input, shape)

    def bind_output(self, binding: Any, shape: tuple[int, ...]) -> NDArray[Any]:
        """Return the array that `download` fills."""
        return self._bind(binding.bind_output, shape)

    def upload(self) -> None:
        self._device.upload(self._memory, self._tensor.nbytes)

    def download(self) -> None:
        self._device.download(self._memory, self._tensor.nbytes)

    def _bind(self, bind: Any, shape: tuple[int, ...]) -> NDArray[Any]:
        self._tensor = self._memory.host[: math.prod(shape)].reshape(shape)
        bind(self._name, self._device.name, 0, self._tensor.dtype.type, shape, self._memory.address)
        return self._tensor
