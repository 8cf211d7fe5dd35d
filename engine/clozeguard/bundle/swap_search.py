"""The fitted parts of a guard that examines one suspect at a time."""

from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray

from clozeguard.bundle.guard_parts import LogisticHead

MOST_SUSPECTS = 3
WORD_TRAITS = 6
"""What the probe reads of a word beside its hidden states."""
GATE = ("margin", "oddness", "suspicion", "length", "found")
SUSPECTS = (
    *GATE, "typos", "respelling_drop", "swaps", "unknown_swaps", "swap_surprisal", "swap_drop",
    "drop_times_surprisal", "undoing", "preference", "lowest_margin",
)  # fmt: skip


class SwapSearch(msgspec.Struct, frozen=True, dict=True):
    probe: list[float]
    """With `probe_bias`, maps a word's states and traits to the log-odds that it was planted."""
    probe_bias: float
    heads: list[LogisticHead]
    """The gate's, then one for after each suspect."""

    def __post_init__(self) -> None:
        if len(self.heads) != 1 + MOST_SUSPECTS:
            raise ValueError(f"a swap search has {1 + MOST_SUSPECTS} heads")
        for step, head in enumerate(self.heads):
            head.check(SUSPECTS if step else GATE)

    @cached_property
    def probe_weights(self) -> NDArray[np.float32]:
        return np.array(self.probe, np.float32)
