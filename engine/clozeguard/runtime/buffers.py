"""Memory that is allocated once and bound to a graph's inputs and outputs."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Buffer:
    """One flat array. A tensor is a prefix of it: a strided slice would be bound wrongly."""

    def __init__(self, name: str, dtype: DTypeLike, capacity: int) -> None:
        self._name = name
        self._memory = np.zeros(capacity, dtype)

    def bind_input(self, binding: Any, shape: tuple[int, ...]) -> NDArray[Any]:
        """Return the array to fill before the graph runs."""
        return self._bind(binding.bind_input, shape)

    def bind_output(self, binding: Any, shape: tuple[int, ...]) -> NDArray[Any]:
        """Return the array to read after the graph has run."""
        return self._bind(binding.bind_output, shape)

    def _bind(self, bind: Any, shape: tuple[int, ...]) -> NDArray[Any]:
        view = self._memory[: math.prod(shape)].reshape(shape)
        bind(self._name, "cpu", 0, view.dtype.type, shape, view.ctypes.data)
        return view
