"""The few tokens of a variant that are run again, beside its text's kept keys and values."""

from difflib import SequenceMatcher
from os.path import commonprefix
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clozeguard.models.classifier import TokenIds

# On each side of a change.
_NEIGHBOURS = 6


class Patch(NamedTuple):
    ids: list[int]
    """The changed tokens with their neighbours, and the first and the last."""
    skipped: list[int]
    """How much later in the text each one stands than it does here."""
    kept: NDArray[np.bool_]
    """The tokens of the text that serve as they were."""


def patch_for(text: TokenIds, variant: TokenIds) -> Patch:
    """Where a change alters the number of tokens, the later ones keep their positions."""
    positions, is_run = np.zeros(len(variant), int), np.zeros(len(variant), bool)
    is_run[[0, -1]] = True
    start = end = 0
    for new_start, new_end, size in _matching_blocks(text, variant):
        if (start, end) != (new_start, new_end):
            changed = np.arange(start, start + new_end - end)
            positions[end:new_end] = changed.clip(max=min(max(new_start - 1, start), len(text) - 1))
            is_run[max(end - _NEIGHBOURS, 0) : new_end + _NEIGHBOURS] = True
        start, end = new_start + size, new_end + size
        positions[new_end:end] = np.arange(new_start, start)
    kept = np.zeros(len(text), bool)
    kept[positions[~is_run]] = True
    skipped = positions[is_run] - np.arange(is_run.sum())
    return Patch(np.compress(is_run, variant).tolist(), skipped.tolist(), kept)


def _matching_blocks(text: TokenIds, variant: TokenIds) -> list[tuple[int, int, int]]:
    """As difflib gives them. It is slow, so it gets only what lies between the common ends."""
    head = len(commonprefix([text, variant]))  # noqa: RUF071
    tail = len(commonprefix([text[head:][::-1], variant[head:][::-1]]))  # noqa: RUF071
    ends = len(text) - tail, len(variant) - tail
    matcher = SequenceMatcher(None, text[head : ends[0]], variant[head : ends[1]], autojunk=False)
    between = [(head + a, head + b, size) for a, b, size in matcher.get_matching_blocks() if size]
    return [(0, 0, head), *between, (*ends, tail)]
