"""A GPU: one stream that every graph and copy shares, and one thread that drives it."""

import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from clozeguard.deadline import Deadline
from clozeguard.errors import BundleError, DeviceError, MemoryCapError
from clozeguard.runtime.batching import BatchLimits, Shape
from clozeguard.runtime.cuda import buckets
from clozeguard.runtime.cuda.api import CudaApi
from clozeguard.runtime.cuda.stream import Stream
from clozeguard.runtime.device import Device, Memory, Result
from clozeguard.runtime.hardware import CudaOptions
from clozeguard.runtime.session import (
    CUDA_PROVIDER,
    SHAPE_NODE_PREFIX,
    new_run_options,
    open_session,
)

logger = logging.getLogger("clozeguard")

_MIB = 2**20
# Of the cap. Each session gets room for its weights, and an even share of the rest.
_BUFFER_SHARE = 1 / 64
_NARROW = 16


class CudaDevice(Device):
    name = "cuda"
    # Padding is nearly free here, and a further batch costs a synchronisation.
    limits = BatchLimits(tokens=8192, padding=8192)
    survives_forks = False

    def __init__(
        self, api: CudaApi, options: CudaOptions, threads: int | None, weights: Sequence[int]
    ) -> None:
        self.note = f"Running on CUDA ({api.device_name()})."
        self.nodes_on_cpu: dict[str, list[str]] = {}
        self._options, self._threads, self._process = options, threads, os.getpid()
        room = options.memory_mb * _MIB * (1 - _BUFFER_SHARE) - sum(weights)
        if room <= 0:
            raise self._over_the_cap()
        self._working_bytes = room / max(len(weights), 1)
        # A captured graph belongs to the thread that recorded it, and the provider
        # allocates handles for every new thread that it meets.
        self._owner = ThreadPoolExecutor(1, thread_name_prefix="clozeguard-cuda")
        self.call(api.ignore_other_threads_captures)
        self.stream = self.call(partial(Stream, api, options.pinned))

    def open_session(self, path: Path, weights: int) -> Any:
        provider_options = {
            "user_compute_stream": str(self.stream.handle),
            "enable_cuda_graph": str(int(self._options.capture)),
            "gpu_mem_limit": str(int(weights + self._working_bytes)),
            # By default it doubles, and would meet the limit with up to half of it unused.
            "arena_extend_strategy": "kSameAsRequested",
            # The label is promised at full precision, and TF32 keeps 10 bits of each factor.
            "use_tf32": "0",
        }
        try:
            session = open_session(path, self._threads, CUDA_PROVIDER, provider_options)
        except BundleError as error:
            raise self._explained(error) from error
        # Even with fall-back switched off, a provider that cannot start is dropped in silence.
        if CUDA_PROVIDER not in session.get_providers():
            raise DeviceError(
                "onnxruntime could not start its CUDA provider. Its log names the cause."
            )
        if strays := _compute_nodes_on_cpu(session):
            self.nodes_on_cpu[path.name] = strays
            logger.warning("%s runs these nodes on the CPU: %s", path.name, ", ".join(strays))
        return session

    def allocate(self, dtype: DTypeLike, count: int) -> Memory:
        memory = self.stream.allocate(dtype, count)
        total = sum(each.host.nbytes for each in self.stream.memories)
        if total > self._options.memory_mb * _MIB * _BUFFER_SHARE:
            raise self._over_the_cap()
        return memory

    def inputs_on_host(self, session: Any) -> frozenset[str]:
        wanted = zip(session.get_inputs(), session.get_input_memory_infos(), strict=True)
        return frozenset(tensor.name for tensor, memory in wanted if memory.name != "Cuda")

    def count_pinned(self) -> tuple[int, int]:
        return self.call(self.stream.count_pinned), len(self.stream.memories)

    def upload(self, memory: Memory, size: int) -> None:
        self.stream.upload(memory, size)

    def download(self, memory: Memory, size: int) -> None:
        self.stream.download(memory, size)

    def launch(self, session: Any, binding: Any, shape: Shape, deadline: Deadline) -> None:
        graph_id = buckets.graph_id(shape) if self._options.capture else buckets.UNCAPTURED
        try:
            session.run_with_iobinding(binding, _run_options(graph_id))
        except RuntimeError as error:
            raise self._explained(error) from None

    def synchronize(self) -> None:
        self.stream.synchronize()

    def padded(self, shape: Shape, max_tokens: int, batch_tokens: int) -> Shape:
        if not self._options.capture:
            return shape
        return buckets.smallest_bucket(shape, max_tokens, batch_tokens)

    def warm_up_shapes(self, max_tokens: int, batch_tokens: int) -> list[Shape]:
        """The widest and tallest batches size the provider's memory, so no later call grows it."""
        widths = (max_tokens, min(max_tokens, _NARROW))
        shapes = [Shape(batch_tokens // tokens, tokens) for tokens in widths]
        if self._options.capture:
            shapes += buckets.buckets(max_tokens, batch_tokens)
        return shapes

    def call(self, function: Callable[[], Result]) -> Result:
        if os.getpid() != self._process:
            raise DeviceError("CUDA does not survive a fork. Load the detector in each worker.")
        return self._owner.submit(function).result()

    def has_failed(self) -> bool:
        """After an illegal access, say, every call fails until the process ends."""
        try:
            self.call(self.stream.synchronize)
        except DeviceError:
            return True
        return False

    def close(self) -> None:
        with self._owner:
            self.call(self.stream.close)

    def _explained(self, error: Exception) -> DeviceError:
        cause = " ".join(str(error).split())
        if "Available memory of" in cause:
            return self._over_the_cap()
        if "capture" in cause.lower():
            return DeviceError(
                "Capturing a CUDA graph failed, as it does if another thread uses CUDA meanwhile. "
                f"Load the detector before other GPU work starts, or without capture. {cause}"
            )
        return DeviceError(f"CUDA failed: {cause}")

    def _over_the_cap(self) -> DeviceError:
        return MemoryCapError(
            f"This bundle needs more than the cap of {self._options.memory_mb} MiB of GPU memory. "
            "Raise it with --cuda-memory-mb, or CudaOptions(memory_mb=...)."
        )


@cache
def _run_options(graph_id: int) -> Any:
    options = new_run_options()
    options.add_run_config_entry("gpu_graph_id", str(graph_id))
    # We synchronise once ourselves, after the outputs' copies are queued.
    options.add_run_config_entry("disable_synchronize_execution_providers", "1")
    return options


def _compute_nodes_on_cpu(session: Any) -> list[str]:
    return [
        node.op_type
        for part in session.get_provider_graph_assignment_info()
        if part.ep_name != CUDA_PROVIDER
        for node in part.get_nodes()
        if not node.name.startswith(SHAPE_NODE_PREFIX)
    ]
