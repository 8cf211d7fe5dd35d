"""The CPU, where the graph works on Python's own memory and nothing needs copying."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clozeguard.deadline import Deadline, DeadlineExceededError
from clozeguard.runtime.batching import BatchLimits, Shape
from clozeguard.runtime.device import Device, Memory
from clozeguard.runtime.memory import give_back_freed_memory
from clozeguard.runtime.session import CPU_PROVIDER, new_run_options, open_session
from clozeguard.runtime.threads import stopping_at

# In tokens. Attention's memory grows with the square of this, so it is given back afterwards.
_LONG_ROW = 256


class CpuDevice(Device):
    name = "cpu"
    # onnxruntime keeps the memory of its largest batch, and larger ones are no faster.
    limits = BatchLimits(tokens=1536, padding=64)
    # So that a short text need not wait for a long one's batch.
    lanes = 2

    def __init__(self, threads: int | None = None, note: str = "Running on the CPU.") -> None:
        self.note = note
        self.nodes_on_cpu: dict[str, list[str]] = {}
        self._threads = threads

    def open_session(self, path: Path, weights: int) -> Any:
        return open_session(path, self._threads, CPU_PROVIDER, {})

    def allocate(self, dtype: DTypeLike, count: int) -> Memory:
        host = np.zeros(count, dtype)
        return Memory(host, host.ctypes.data)

    def launch(self, session: Any, binding: Any, shape: Shape, deadline: Deadline) -> None:
        options, is_long = new_run_options(), shape.tokens > _LONG_ROW
        if is_long:
            options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        # The flag stops the graph between two nodes.
        stop = partial(setattr, options, "terminate", True)
        try:
            with nullcontext() if deadline.seconds_left() is None else stopping_at(deadline, stop):
                session.run_with_iobinding(binding, options)
        except RuntimeError:
            if options.terminate:
                raise DeadlineExceededError from None
            raise
        finally:
            if is_long:
                give_back_freed_memory()
