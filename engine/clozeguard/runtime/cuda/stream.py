"""One CUDA stream, and the buffers that are copied on it. This needs no onnxruntime."""

from contextlib import ExitStack

import numpy as np
from numpy.typing import DTypeLike

from clozeguard.runtime.cuda.api import CudaApi
from clozeguard.runtime.device import Memory


class Stream:
    def __init__(self, api: CudaApi, pinned: bool = True) -> None:
        self.memories: list[Memory] = []
        self._api = api
        self._pinned = pinned
        self._stream = api.create_stream()
        self._owned = ExitStack()
        self._owned.callback(api.destroy_stream, self._stream)

    @property
    def handle(self) -> int:
        return int(self._stream)

    def allocate(self, dtype: DTypeLike, count: int) -> Memory:
        if self._pinned:
            host = self._api.allocate_pinned(dtype, count)
            self._owned.callback(self._api.free_pinned, host.ctypes.data)
        else:
            host = np.zeros(count, dtype)
        address = self._api.allocate(host.nbytes)
        self._owned.callback(self._api.free, address)
        self.memories.append(Memory(host, address))
        return self.memories[-1]

    def upload(self, memory: Memory, size: int) -> None:
        self._api.copy_to_device(memory.address, memory.host.ctypes.data, size, self._stream)

    def download(self, memory: Memory, size: int) -> None:
        self._api.copy_to_host(memory.host.ctypes.data, memory.address, size, self._stream)

    def synchronize(self) -> None:
        self._api.synchronize(self._stream)

    def count_pinned(self) -> int:
        return sum(self._api.is_pinned(memory.host.ctypes.data) for memory in self.memories)

    def close(self) -> None:
        with self._owned:
            self.synchronize()
        self.memories.clear()
