"""Runs graphs over rows of tokens."""

import math
import threading
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clozeguard.deadline import NO_DEADLINE, Deadline, DeadlineExceededError
from clozeguard.errors import DeviceError, MemoryCapError
from clozeguard.forks import (
    PATIENCE_SECONDS,
    notice_forks,
    pause_for_forks,
    threads_started,
    wait_until_asleep,
)
from clozeguard.runtime.batching import BatchLimits, RowLayout, Shape, plan_batches
from clozeguard.runtime.device import Buffer, Device
from clozeguard.runtime.memory import Copies, detached_from, give_back_freed_memory, never_free

Row = Sequence[int]
Outputs = dict[str, NDArray[Any]]

_DTYPES = {"tensor(float)": np.float32, "tensor(int32)": np.int32, "tensor(int64)": np.int64}


class _Lane(NamedTuple):
    """What one batch needs to itself."""

    binding: Any
    inputs: dict[str, Buffer]
    outputs: dict[str, Buffer]


class Graph:
    """A session and its buffers. It runs as many batches at once as the device has lanes."""

    def __init__(
        self, device: Device, layout: RowLayout, batch_share: float, constants: Mapping[str, int]
    ) -> None:
        """`constants` are inputs that never change. They also size outputs of that dimension."""
        self.seconds = 0.0
        self._device = device
        self._layout = layout
        batch_tokens = max(layout.max_tokens, round(device.limits.tokens * batch_share))
        self._limits = BatchLimits(batch_tokens, device.limits.padding)
        self._constants = {name: np.array([value]) for name, value in constants.items()}
        self._turns = threading.Semaphore(device.lanes)
        self._free_lanes: list[_Lane] = []
        self._lanes: list[_Lane] = []
        self._session: Any = None
        self._pool: set[str] = set()
        pause_for_forks(self)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The session's threads take locks until they sleep, and a child would find those held."""
        turns = self._turns
        taken = sum(turns.acquire(timeout=PATIENCE_SECONDS) for _ in range(self._device.lanes))
        wait_until_asleep(self._pool)
        yield
        # A child has new ones by now.
        if taken and turns is self._turns:
            turns.release(taken)

    def after_fork(self) -> None:
        """The session goes on without its threads, but freeing it would wait for them for ever."""
        never_free(self._session)
        self._turns, self._free_lanes = threading.Semaphore(self._device.lanes), list(self._lanes)

    def takes(self, name: str) -> bool:
        return name in self._dimensions

    def run(
        self, rows: Sequence[Row], deadline: Deadline, **inputs: Sequence[Any] | NDArray[Any]
    ) -> list[Outputs]:
        """Return each row's outputs. Those with a value for each token may end in padding.

        An input has a value for each row, unless its shape says that all rows share it.
        One that is not given is zeros, or empty if it is shared.
        """
        results: dict[int, Outputs] = {}
        lengths = [max(len(row), self._layout.min_tokens) for row in rows]
        for batch in plan_batches(lengths, self._limits, self._layout.batching):
            tokens = [rows[index] for index in batch]
            extras = {
                name: values if self._is_shared(name) else [values[index] for index in batch]
                for name, values in inputs.items()
            }
            with self._turn(deadline) as lane:
                run = partial(self._run_batch, tokens, extras, deadline, lane)
                outputs = self._device.call(run)
            for place, index in enumerate(batch):
                results[index] = {name: values[place] for name, values in outputs.items()}
        return [results[index] for index in range(len(rows))]

    def close(self) -> None:
        """Wait for running batches, and drop the session."""
        with ExitStack() as turns:
            for _ in range(self._device.lanes):
                turns.enter_context(self._turns)
            if self._session is not None:
                self._device.call(self._unload)

    def load(self, path: Path, weights: int) -> None:
        """On a thread that may use the device."""
        with threads_started() as self._pool:
            self._session = self._device.open_session(path, weights)
        tensors = (*self._session.get_inputs(), *self._session.get_outputs())
        self._dimensions = {tensor.name: tensor.shape for tensor in tensors}
        self._inputs_on_host = self._device.inputs_on_host(self._session)
        self._lanes = [self._new_lane() for _ in range(self._device.lanes)]
        self._free_lanes = list(self._lanes)
        while not self._warms_up():
            tokens = max(self._limits.tokens // 2, self._layout.max_tokens)
            self._limits = self._limits._replace(tokens=tokens)

    def _warms_up(self) -> bool:
        """False if its batches are too large for the device's memory, and can be smaller."""
        layout = self._layout
        try:
            for shape in self._device.warm_up_shapes(layout.max_tokens, self._limits.tokens):
                if shape.tokens >= layout.min_tokens:
                    rows = 1 if layout.batching == "single" else shape.rows
                    self._run_batch(
                        [[0] * shape.tokens] * rows, {}, NO_DEADLINE, self._free_lanes[0]
                    )
        except MemoryCapError as error:
            if self._limits.tokens == layout.max_tokens:
                raise MemoryCapError(
                    f"{error} Or export it with fewer --max-tokens than {layout.max_tokens:,}: "
                    "memory grows with the square of that."
                ) from error
            return False
        return True

    def _new_lane(self) -> _Lane:
        binding = self._session.io_binding()
        # A constant decides shapes, so onnxruntime wants it on the host whatever the device.
        for name, value in self._constants.items():
            binding.bind_cpu_input(name, value)
        inputs = [each for each in self._session.get_inputs() if each.name not in self._constants]
        return _Lane(
            binding,
            {tensor.name: self._new_buffer(tensor) for tensor in inputs},
            {tensor.name: self._new_buffer(tensor) for tensor in self._session.get_outputs()},
        )

    def _unload(self) -> None:
        self._session, self._lanes, self._free_lanes = None, [], []

    def _is_shared(self, name: str) -> bool:
        return bool(self._dimensions[name][0] != "rows")

    def _run_batch(
        self, rows: list[Row], extras: Mapping[str, Any], deadline: Deadline, lane: _Lane
    ) -> Outputs:
        device, binding, layout = self._device, lane.binding, self._layout
        shape = Shape(len(rows), max(len(rows[0]), layout.min_tokens))
        shape = device.padded(shape, layout.max_tokens, self._limits.tokens)
        shared = filter(self._is_shared, extras)
        named = {self._dimensions[name][0]: len(extras[name]) for name in shared} | shape._asdict()
        self._fill_inputs(lane, named, rows, extras)
        outputs = {
            name: buffer.shaped(self._sizes(self._dimensions[name], named))
            for name, buffer in lane.outputs.items()
        }
        for name, buffer in lane.inputs.items():
            buffer.upload()
            # Bound on the wrong side, it would be copied at once, before the upload has happened.
            buffer.bind(binding.bind_input, on_host=name in self._inputs_on_host)
        for buffer in lane.outputs.values():
            buffer.bind(binding.bind_output)
        device.launch(self._session, binding, shape, deadline)
        for buffer in lane.outputs.values():
            buffer.download()
        device.synchronize()
        return {name: values[: len(rows)].copy() for name, values in outputs.items()}

    def _fill_inputs(
        self, lane: _Lane, named: Mapping[str, int], rows: list[Row], extras: Mapping[str, Any]
    ) -> None:
        inputs = {}
        for name, buffer in lane.inputs.items():
            sizes = self._sizes(self._dimensions[name], named)
            inputs[name] = buffer.shaped(sizes)
            if not self._is_shared(name):
                inputs[name][:] = self._layout.padding_id if name == "input_ids" else 0
        for name, values in {**extras, "input_ids": rows}.items():
            if self._dimensions[name][-1] == "tokens":
                for place, row in enumerate(values):
                    inputs[name][place, : len(row)] = row
            else:
                inputs[name][: len(values)] = values
        is_second = (ids := inputs["input_ids"]) < 0
        np.invert(ids, out=ids, where=is_second)
        if (segments := inputs.get("token_type_ids")) is not None:
            segments[:] = is_second
        if (mask := inputs.get("attention_mask")) is not None:
            # A row that only pads the batch still needs a token to attend to.
            mask[:, 0] = 1
            for place, row in enumerate(rows):
                mask[place, : len(row)] = 1

    @contextmanager
    def _turn(self, deadline: Deadline) -> Iterator[_Lane]:
        deadline.check()
        if not self._turns.acquire(timeout=deadline.seconds_left()):
            raise DeadlineExceededError
        started = time.perf_counter()
        with ExitStack() as taken:
            taken.callback(self._turns.release)
            if self._session is None:
                raise DeviceError("The detector is closed.")
            taken.callback(self._free_lanes.append, lane := self._free_lanes.pop())
            try:
                yield lane
            finally:
                self.seconds += time.perf_counter() - started

    def _new_buffer(self, tensor: Any) -> Buffer:
        # Rows of one token fill every buffer as far as any batch can.
        named = Shape(self._limits.tokens, 1)._asdict() | {"context": self._layout.max_tokens}
        if "cached" in tensor.shape:
            named = {"rows": 1, "cached": self._layout.max_tokens}
        capacity = math.prod(self._sizes(tensor.shape, named))
        return Buffer(self._device, tensor.name, _DTYPES[tensor.type], capacity)

    def _sizes(self, dimensions: Sequence[str | int], named: Mapping[str, int]) -> tuple[int, ...]:
        named = {**named, **{name: value.item() for name, value in self._constants.items()}}
        return tuple(named.get(size, 0) if isinstance(size, str) else size for size in dimensions)


class GraphSet:
    """A device and the graphs on it, which are freed together and in order."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._graphs: dict[Path, Graph] = {}
        self._owned = ExitStack()
        self._copies: Copies = {}
        self._owned.callback(give_back_freed_memory)
        self._owned.callback(_close_each, self._copies)
        # After the graphs: a session uses the device's stream until it is destroyed.
        self._owned.callback(device.close)
        # Pinned and GPU memory are not Python's, so a forgotten set must free them itself.
        self._finalizer = weakref.finalize(self, self._owned.close)
        self._finalizer.atexit = False
        notice_forks(self)

    def after_fork(self) -> None:
        for graph in self._graphs.values():
            graph.after_fork()
        if not self.device.survives_forks:
            self._finalizer.detach()

    def open(
        self,
        path: Path,
        layout: RowLayout,
        batch_share: float = 1,
        constants: Mapping[str, int] | None = None,
        weights: int = 0,
    ) -> Graph:
        """A file that is already open is shared."""
        if path not in self._graphs:
            graph = Graph(self.device, layout, batch_share, constants or {})
            self._owned.callback(graph.close)
            with detached_from(path.parent, self._copies):
                self.device.call(partial(graph.load, path, weights))
            self._graphs[path] = graph
        return self._graphs[path]

    def close(self) -> None:
        self._finalizer()


def _close_each(copies: Copies) -> None:
    for copy in copies.values():
        copy.close()
