"""Splits rows of tokens into batches."""

from collections.abc import Iterator, Sequence

# A further run costs about as much as this many padded tokens.
_PADDING_WORTH_A_RUN = 64


def plan_batches(lengths: Sequence[int], max_tokens: int) -> Iterator[list[int]]:
    """Yield the row indices of each batch, longest row first.

    With its padding, a batch has at most `max_tokens` tokens, or else a single row.
    """
    batch: list[int] = []
    padding = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if batch:
            width = lengths[batch[0]]
            padding += width - lengths[index]
            if (len(batch) + 1) * width > max_tokens or padding > _PADDING_WORTH_A_RUN:
                yield batch
                batch, padding = [], 0
        batch.append(index)
    if batch:
        yield batch
