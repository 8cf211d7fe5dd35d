"""The fitted parts of the search for swapped words."""

from functools import cache, cached_property
from importlib.resources import files

import msgspec
import numpy as np
from numpy.typing import NDArray

from clozeguard.bundle.guard_parts import LogisticHead

SUSPECT_STEPS = 3
WORD_TRAITS = 6
"""What the probe reads of a word, beside any hidden states."""
GATE = ("margin", "oddness", "suspicion", "length", "found")
PLANTED = (*GATE, "planted_oddness", "planted_suspicion", "joint_oddness", "unknown_words")
SUSPECTS = (
    *PLANTED, "typos", "respelling_drop", "swaps", "unknown_swaps", "swap_surprisal", "swap_drop",
    "drop_times_surprisal", "undoing", "preference", "lowest_margin",
)  # fmt: skip
FEATURES = (GATE, PLANTED, *[SUSPECTS] * SUSPECT_STEPS)
"""That each step's head weighs."""


class SwapSearch(msgspec.Struct, frozen=True, dict=True, omit_defaults=True):
    probe: list[float]
    """With `probe_bias`, maps a word's states and traits to the log-odds that it was planted."""
    probe_bias: float
    heads: list[LogisticHead]
    """One for each step. Format 2 lacks the second, where the masked model reads the text."""
    gated: bool = True
    """Without it, no text exits before the masked model has read it."""

    def __post_init__(self) -> None:
        if self.first_suspect_step not in (1, 2):
            raise ValueError(f"a swap search has {len(FEATURES)} heads, or one fewer")
        known = (GATE, *FEATURES[1 - len(self.heads) :])
        for head, names in zip(self.heads, known, strict=True):
            head.check(names)

    @property
    def first_suspect_step(self) -> int:
        return len(self.heads) - SUSPECT_STEPS

    @property
    def is_format_2(self) -> bool:
        return len(self.heads) < len(FEATURES)

    @property
    def reads_states(self) -> bool:
        return len(self.probe) > WORD_TRAITS

    @cached_property
    def probe_weights(self) -> NDArray[np.float32]:
        return np.array(self.probe, np.float32)


@cache
def portable_search() -> SwapSearch:
    """It needs nothing of a classifier but its logits, so it serves one with no fit."""
    content = files(__package__).joinpath("portable_search.json").read_bytes()
    return msgspec.json.decode(content, type=SwapSearch)
