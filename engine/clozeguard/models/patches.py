"""The few tokens of a variant that are run again, beside its text's kept keys and values."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clozeguard.models.classifier import TokenIds
from clozeguard.text.changes import differences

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
    positions, is_run = np.arange(len(variant)), np.zeros(len(variant), bool)
    is_run[[0, -1]] = True
    for was, now in differences(text, variant):
        changed = was.start + np.arange(now.stop - now.start)
        positions[now] = changed.clip(max=min(max(was.stop - 1, was.start), len(text) - 1))
        positions[now.stop :] = was.stop + np.arange(len(variant) - now.stop)
        is_run[max(now.start - _NEIGHBOURS, 0) : now.stop + _NEIGHBOURS] = True
    kept = np.zeros(len(text), bool)
    kept[positions[~is_run]] = True
    skipped = positions[is_run] - np.arange(is_run.sum())
    return Patch(np.compress(is_run, variant).tolist(), skipped.tolist(), kept)
