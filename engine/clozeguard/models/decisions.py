"""How a classifier's logits become the decision that its user takes. A flip is a change in that."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from clozeguard.bundle.manifest import VictimSpec
from clozeguard.bundle.parameters import TIE
from clozeguard.bundle.shortcut import WIDE_MARGIN
from clozeguard.errors import InputError

Logits = NDArray[np.float32]


class Rule(Protocol):
    names: list[str]
    """Of each logit."""
    watchable: list[str]

    def labels(self, logits: Logits) -> tuple[str, ...]:
        """Those that apply."""

    def label(self, logits: Logits) -> str:
        """The decision's name."""

    def probabilities(self, logits: Logits) -> NDArray[np.float64]: ...

    def lead(self, logits: Logits, places: list[int]) -> float:
        """How firmly one of these labels applies. Below 0, none does."""

    def flips(self, own: Logits, logits: Logits) -> bool:
        return self.label(own) != self.label(logits)

    def confidence(self, logits: Logits) -> float: ...

    def margin(self, own: Logits, logits: Logits) -> float:
        """How firmly `logits` give the decision that `own` gave. Below 0 is a flip."""

    def probability(self, own: Logits, logits: Logits) -> float:
        """The chance that `logits` give to the decision that `own` gave."""
        return (1 + self.probability_margin(own, logits)) / 2

    def probability_margin(self, own: Logits, logits: Logits) -> float:
        """Like `margin`, but from -1 to 1 (Eq. 5), as if the threshold were one half."""
        return float(np.tanh(self.margin(own, logits) / 2))

    def likeliest_other(self, own: Logits, variants: Sequence[Logits]) -> str:
        """The decision that most variants flip to, or else lean to."""


def by_label(rule: Rule, values: NDArray[np.floating]) -> dict[str, float]:
    return dict(zip(rule.names, values.tolist(), strict=True))


def rule_for(spec: VictimSpec, block: Collection[str] = ()) -> Rule:
    names = spec.labels
    if unknown := [name for name in block if name not in names]:
        raise InputError(
            f"There is no label {unknown[0]!r} to block. Choose from: {', '.join(names)}."
        )
    if spec.head == "softmax" and set(block) == set(names):
        raise InputError("With every label blocked, no text could get through. Leave one out.")
    rule = Sigmoid(names, spec.thresholds) if spec.head == "sigmoid" else Softmax(names)
    return Blocking(rule, block) if block else rule


class Softmax(Rule):
    """The largest logit wins."""

    def __init__(self, names: list[str]) -> None:
        self.watchable = self.names = names

    def labels(self, logits: Logits) -> tuple[str, ...]:
        return (self.label(logits),)

    def label(self, logits: Logits) -> str:
        return self.names[int(logits.argmax())]

    def probabilities(self, logits: Logits) -> NDArray[np.float64]:
        odds: NDArray[np.float64] = np.exp(logits - logits.max(), dtype=np.float64)
        return odds / float(odds.sum())

    def lead(self, logits: Logits, places: list[int]) -> float:
        # There are too few for NumPy to pay.
        values: list[float] = logits.tolist()
        others = (value for place, value in enumerate(values) if place not in places)
        return float(np.float32(max(values[place] for place in places) - max(others)))

    def confidence(self, logits: Logits) -> float:
        return float(self.probabilities(logits).max())

    def margin(self, own: Logits, logits: Logits) -> float:
        return self.lead(logits, [int(own.argmax())])

    def probability(self, own: Logits, logits: Logits) -> float:
        return float(self.probabilities(logits)[own.argmax()])

    def probability_margin(self, own: Logits, logits: Logits) -> float:
        return self.margin(own, self.probabilities(logits).astype(np.float32))

    def likeliest_other(self, own: Logits, variants: Sequence[Logits]) -> str:
        votes = np.bincount(np.argmax(variants, axis=1), minlength=len(own))
        lean = votes + np.mean(list(map(self.probabilities, variants)), axis=0)
        lean[own.argmax()] = -1
        return self.names[int(lean.argmax())]


class Sigmoid(Rule):
    """Each label applies by itself, from its own threshold up."""

    def __init__(self, names: list[str], thresholds: Sequence[float]) -> None:
        self.names = names
        self._cuts = logit_cuts(thresholds)
        self._nothing = f"not {names[0]}" if len(names) == 1 else "no label"
        self.watchable = [*names, self._nothing]

    def labels(self, logits: Logits) -> tuple[str, ...]:
        return tuple(name for name, on in zip(self.names, logits >= self._cuts, strict=True) if on)

    def label(self, logits: Logits) -> str:
        return "+".join(self.labels(logits)) or self._nothing

    def probabilities(self, logits: Logits) -> NDArray[np.float64]:
        return np.exp(-np.logaddexp(0, -logits, dtype=np.float64), dtype=np.float64)

    def lead(self, logits: Logits, places: list[int]) -> float:
        return float((logits - self._cuts)[places].max())

    def confidence(self, logits: Logits) -> float:
        """Of the label that the classifier is least sure about."""
        chances = self.probabilities(logits)
        return float(np.where(logits >= self._cuts, chances, 1 - chances).min())

    def margin(self, own: Logits, logits: Logits) -> float:
        return float(self._margins(own, logits).min())

    def likeliest_other(self, own: Logits, variants: Sequence[Logits]) -> str:
        flipped = sorted(variants, key=lambda logits: self.margin(own, logits))
        if votes := Counter(name for name in map(self.label, flipped) if name != self.label(own)):
            return votes.most_common(1)[0][0]
        nearest = int(self._margins(own, flipped[0]).argmin())
        toggled = own.copy()
        toggled[nearest] = -np.inf if own[nearest] >= self._cuts[nearest] else np.inf
        return self.label(toggled)

    def _margins(self, own: Logits, logits: Logits) -> Logits:
        return np.where(own >= self._cuts, logits - self._cuts, self._cuts - logits)


class Blocking(Rule):
    """The decision is whether to keep a text out. A change among other labels is no flip."""

    def __init__(self, rule: Rule, block: Collection[str]) -> None:
        self.names, self.watchable, self._rule = rule.names, rule.watchable, rule
        self.block = sorted(set(block))
        self._places = list(map(rule.names.index, self.block))

    def labels(self, logits: Logits) -> tuple[str, ...]:
        return self._rule.labels(logits)

    def label(self, logits: Logits) -> str:
        return self._rule.label(logits)

    def probabilities(self, logits: Logits) -> NDArray[np.float64]:
        return self._rule.probabilities(logits)

    def confidence(self, logits: Logits) -> float:
        return self._rule.confidence(logits)

    def lead(self, logits: Logits, places: list[int] | None = None) -> float:
        lead = self._rule.lead(logits, places or self._places)
        # A tie goes the way that the label went.
        return lead or (TIE if self.blocks(logits) else -TIE)

    def blocks(self, logits: Logits) -> bool:
        return not set(self.block).isdisjoint(self.labels(logits))

    def flips(self, own: Logits, logits: Logits) -> bool:
        return self.blocks(own) != self.blocks(logits)

    def margin(self, own: Logits, logits: Logits) -> float:
        return self.lead(logits) if self.blocks(own) else -self.lead(logits)

    def likeliest_other(self, own: Logits, variants: Sequence[Logits]) -> str:
        nearest = min(variants, key=lambda logits: self.margin(own, logits))
        if self.flips(own, nearest):
            return self.label(nearest)
        return self.names[max(self._places, key=lambda place: self.lead(nearest, [place]))]


def may_stand(rule: Rule, estimate: Logits) -> bool:
    """A shortcut's estimate of the logits only ever allows a text, and widely."""
    return isinstance(rule, Blocking) and rule.lead(estimate) < -WIDE_MARGIN


def logit_cuts(thresholds: Sequence[float]) -> Logits:
    chances = np.array(thresholds)
    cuts: Logits = np.log(chances / (1 - chances)).astype(np.float32)
    return cuts
