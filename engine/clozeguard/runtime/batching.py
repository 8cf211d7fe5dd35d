"""Splits rows of tokens into batches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Shape(NamedTuple):
    rows: int
    tokens: int


class BatchLimits(NamedTuple):
    tokens: int
    """In a batch, with its padding."""
    padding: int
    """Padded tokens that cost about as much as a further batch."""


def plan_batches(lengths: Sequence[int], limits: BatchLimits) -> Iterator[list[int]]:
    """Yield the row indices of each batch, longest row first."""
    batch: list[int] = []
    padding = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if batch:
            width = lengths[batch[0]]
            padding += width - lengths[index]
            if (len(batch) + 1) * width > limits.tokens or padding > limits.padding:
                yield batch
                batch, padding = [], 0
        batch.append(index)
    if batch:
        yield batch
