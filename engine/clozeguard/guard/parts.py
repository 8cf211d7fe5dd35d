"""The fitted parts of the guard, as plain numbers."""

import math
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Annotated

import msgspec

from clozeguard.guard import features

# From here up the refills would add nothing to what the spelling head says.
_SURE = 0.9


class Head(msgspec.Struct, frozen=True):
    """A logistic regression."""

    weights: dict[str, float]
    bias: float

    def __call__(self, values: Mapping[str, float]) -> float:
        logit = self.bias + sum(weight * values[name] for name, weight in self.weights.items())
        return sigmoid(logit)

    def check(self, known: tuple[str, ...]) -> None:
        if unknown := self.weights.keys() - known:
            raise ValueError(f"there is no feature {min(unknown)!r} here")


class Gate(msgspec.Struct, frozen=True):
    probe: list[float]
    """With `probe_bias`, maps a word's hidden states to the log-odds that it was planted."""
    probe_bias: float
    head: Head
    clears_below: Annotated[float, msgspec.Meta(ge=0, le=1)]

    def __post_init__(self) -> None:
        self.head.check(features.GATE)

    def clears(self, values: Mapping[str, float]) -> bool:
        return self.head(values) < self.clears_below


class GuardParts(msgspec.Struct, frozen=True):
    gate: Gate | None
    """Without one, words are ranked by their gradient and every text is examined."""
    spelling: Head
    refills: Head

    def __post_init__(self) -> None:
        self.spelling.check(features.SPELLING)
        self.refills.check(features.REFILLS)

    def score_from_spelling(self, values: Mapping[str, float]) -> float | None:
        """The final score, where respelling settles it."""
        if values["respelling_drop"] <= values["margin"]:
            return None
        score = self.spelling(values)
        return score if score >= _SURE else None


@cache
def portable_parts() -> GuardParts:
    """Heads that need nothing of a classifier but logits and gradients, for one with no fit."""
    content = files("clozeguard.guard").joinpath("portable.json").read_bytes()
    return msgspec.json.decode(content, type=GuardParts)


def sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(min(-logit, 700)))
