"""The fitted parts of a guard that examines all its suspects at once, as plain numbers."""

import math
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Annotated

import msgspec

GATE = ("margin", "oddness")
SPELLING = (*GATE, "typos", "swaps", "respelling_drop")
REFILLS = (
    "margin", "typos", "swaps", "respelling_drop", "unknown_swaps", "lowest_margin", "swap_drop",
    "swap_surprisal", "drop_times_surprisal", "agreement",
)  # fmt: skip


class LogisticHead(msgspec.Struct, frozen=True):
    """A logistic regression."""

    weights: dict[str, float]
    bias: float

    def __call__(self, values: Mapping[str, float]) -> float:
        logit = self.bias + sum(weight * values[name] for name, weight in self.weights.items())
        return sigmoid(logit)

    def check(self, known: tuple[str, ...]) -> None:
        if unknown := self.weights.keys() - known:
            raise ValueError(f"there is no feature {min(unknown)!r} here")


class Format1Gate(msgspec.Struct, frozen=True):
    """Only `method.released` reads it."""

    probe: list[float]
    """With `probe_bias`, maps a word's hidden states to the log-odds that it was planted."""
    probe_bias: float
    head: LogisticHead
    clears_below: Annotated[float, msgspec.Meta(ge=0, le=1)]

    def __post_init__(self) -> None:
        self.head.check(GATE)


class GuardParts(msgspec.Struct, frozen=True):
    gate: Format1Gate | None
    """Without one, words are ranked by their gradient and every text is examined."""
    spelling: LogisticHead
    refills: LogisticHead

    def __post_init__(self) -> None:
        self.spelling.check(SPELLING)
        self.refills.check(REFILLS)


@cache
def portable_parts() -> GuardParts:
    """Heads that need nothing of a classifier but logits and gradients, for one with no fit."""
    content = files(__package__).joinpath("portable.json").read_bytes()
    return msgspec.json.decode(content, type=GuardParts)


def sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(min(-logit, 700)))
