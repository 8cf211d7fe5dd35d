"""Runs one graph over rows of tokens."""

import math
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clozeguard.deadline import Deadline, DeadlineExceededError
from clozeguard.runtime.batching import plan_batches
from clozeguard.runtime.buffers import Buffer
from clozeguard.runtime.session import new_run_options, open_session

Row = Sequence[int]
Outputs = dict[str, NDArray[Any]]

# onnxruntime keeps the memory of its largest batch, and larger ones than this are no faster.
BATCH_TOKENS = 1536

_DTYPES = {"tensor(float)": np.float32, "tensor(int32)": np.int32, "tensor(int64)": np.int64}


class Graph:
    """A session and its buffers. Threads take turns, a batch at a time."""

    def __init__(
        self,
        path: Path,
        threads: int | None,
        max_tokens: int,
        batch_tokens: int = BATCH_TOKENS,
        constants: Mapping[str, int] | None = None,
    ) -> None:
        """`constants` are inputs that never change. They also size outputs of that dimension."""
        self.seconds = 0.0
        self._session = open_session(path, threads)
        self._binding = self._session.io_binding()
        self._lock = threading.Lock()
        self._batch_tokens = max(batch_tokens, max_tokens)
        self._constants = dict(constants or {})
        self._output_shapes = {output.name: output.shape for output in self._session.get_outputs()}
        self._buffers = {
            tensor.name: Buffer(tensor.name, _DTYPES[tensor.type], self._capacity(tensor.shape))
            for tensor in (*self._session.get_inputs(), *self._session.get_outputs())
        }
        for name, value in self._constants.items():
            self._input(name, (1,))[:] = value

    def run(
        self, rows: Sequence[Row], deadline: Deadline, **per_row: Sequence[int]
    ) -> list[Outputs]:
        """Return each row's outputs. Those with a value for each token may end in padding."""
        results: dict[int, Outputs] = {}
        for batch in plan_batches([len(row) for row in rows], self._batch_tokens):
            extras = {name: [values[index] for index in batch] for name, values in per_row.items()}
            with self._turn(deadline):
                outputs = self._run_batch([rows[index] for index in batch], extras, deadline)
            for place, index in enumerate(batch):
                results[index] = {name: values[place] for name, values in outputs.items()}
        return [results[index] for index in range(len(rows))]

    def _run_batch(
        self, rows: list[Row], per_row: dict[str, list[int]], deadline: Deadline
    ) -> Outputs:
        shape = (len(rows), len(rows[0]))
        input_ids, mask = self._input("input_ids", shape), self._input("attention_mask", shape)
        input_ids[:] = mask[:] = 0
        for place, row in enumerate(rows):
            input_ids[place, : len(row)] = row
            mask[place, : len(row)] = 1
        for name, values in per_row.items():
            self._input(name, (len(rows),))[:] = values
        outputs = {
            name: self._buffers[name].bind_output(self._binding, self._sizes(dimensions, *shape))
            for name, dimensions in self._output_shapes.items()
        }
        with _stopped_at(deadline) as options:
            self._session.run_with_iobinding(self._binding, options)
        return {name: values.copy() for name, values in outputs.items()}

    @contextmanager
    def _turn(self, deadline: Deadline) -> Iterator[None]:
        deadline.check()
        seconds = deadline.seconds_left()
        if not self._lock.acquire(timeout=-1 if seconds is None else seconds):
            raise DeadlineExceededError
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds += time.perf_counter() - started
            self._lock.release()

    def _input(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        return self._buffers[name].bind_input(self._binding, shape)

    def _sizes(self, dimensions: Sequence[str | int], rows: int, tokens: int) -> tuple[int, ...]:
        named = {"rows": rows, "tokens": tokens, **self._constants}
        return tuple(named[size] if isinstance(size, str) else size for size in dimensions)

    def _capacity(self, dimensions: Sequence[str | int]) -> int:
        # Rows of one token fill every buffer as far as any batch can.
        return math.prod(self._sizes(dimensions, rows=self._batch_tokens, tokens=1))


@contextmanager
def _stopped_at(deadline: Deadline) -> Iterator[Any]:
    """Yield run options that stop the graph, between two nodes, when the time is up."""
    seconds = deadline.seconds_left()
    if seconds is None:
        yield None
        return
    options = new_run_options()
    timer = threading.Timer(seconds, setattr, (options, "terminate", True))
    timer.start()
    try:
        yield options
    except RuntimeError:
        if options.terminate:
            raise DeadlineExceededError from None
        raise
    finally:
        timer.cancel()
