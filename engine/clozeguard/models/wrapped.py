"""A classifier that is a function from texts to probabilities."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from clozeguard.bundle import VictimSpec
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.errors import ModelError
from clozeguard.models.classifier import Classifier, Text
from clozeguard.models.decisions import Logits, rule_for
from clozeguard.runtime.function import Caller, Function

ROUNDING = 0.02
"""How far from 1 the probabilities of a softmax may add up."""

# Trees and naive Bayes give exactly 0 and 1, which have no logit.
_LEAST_CHANCE = 1e-9
# fastText adds 1e-5 to every probability.
_MOST_CHANCE = 1.001


class Wrapped(Classifier):
    shares_batches = True
    is_opaque = True

    def __init__(self, function: Function, spec: VictimSpec, block: Collection[str] = ()) -> None:
        self.spec, self.rule = spec, rule_for(spec, block)
        self.caller, self.most_queries = Caller(function), function.max_queries

    def stage_seconds(self) -> dict[str, float]:
        return {"rank": 0.0, "classify": self.caller.seconds}

    def classify(self, texts: Sequence[Text], deadline: Deadline = NO_DEADLINE) -> list[Logits]:
        if not texts:
            return []
        rows = self.caller.run(cast(Sequence[str], texts), deadline)
        chances = probabilities_in(rows, self.spec.labels)
        logits = np.log(chances.clip(_LEAST_CHANCE))
        if self.spec.head == "sigmoid":
            logits -= np.log((1 - chances).clip(_LEAST_CHANCE))
        elif not np.allclose(chances.sum(axis=1), 1, 0, ROUNDING):
            raise ModelError(
                "The classifier's probabilities do not add up to 1. "
                "If each label is decided alone, give head='sigmoid'."
            )
        return list(logits.astype(np.float32))


def probabilities_in(rows: Sequence[Any], labels: Sequence[str]) -> NDArray[np.float64]:
    try:
        listed = [
            row if (named := by_name(row)) is None else [named[label] for label in labels]
            for row in rows
        ]
        chances = np.array(listed, np.float64).reshape(len(rows), len(labels))
    except (KeyError, TypeError, ValueError):
        raise ModelError(
            f"The classifier did not give a probability for each of: {', '.join(labels)}."
        ) from None
    if not np.isfinite(chances).all():
        raise ModelError("The classifier gave NaN or infinity.")
    if chances.min() < 0 or chances.max() > _MOST_CHANCE:
        raise ModelError("The classifier gave numbers outside 0 to 1. Return probabilities.")
    return chances


def by_name(row: Any) -> dict[str, Any] | None:
    """Where a row names its labels: as a mapping, or as transformers' pipelines do."""
    if isinstance(row, Mapping):
        return {str(label): chance for label, chance in row.items()}
    if isinstance(row, list) and row and isinstance(row[0], Mapping):
        return {str(each.get("label")): each.get("score") for each in row}
    return None
