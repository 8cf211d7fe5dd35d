"""A classifier that is a function from texts to probabilities."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from clozeguard.bundle.manifest import VictimSpec
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.errors import ModelError
from clozeguard.models.classifier import Classifier, Query
from clozeguard.models.decisions import Logits, rule_for
from clozeguard.models.outputs import ROUNDING, probabilities_in, rows_of
from clozeguard.models.served import for_head
from clozeguard.runtime.function import Caller, Function

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

# Trees and naive Bayes give exactly 0 and 1, which have no logit.
_LEAST_CHANCE = 1e-9


class Wrapped(Classifier):
    shares_batches = True
    is_opaque = True

    def __init__(self, function: Function, spec: VictimSpec, block: Collection[str] = ()) -> None:
        self.spec, self.rule = spec, rule_for(spec, block)
        self.caller = Caller(for_head(function, spec.head), partial(logits_in, spec, block))
        self.most_queries = function.max_queries

    def classify(self, texts: Sequence[Query], deadline: Deadline = NO_DEADLINE) -> list[Logits]:
        return self.caller.run(cast(Sequence[str], texts), deadline)

    def await_on(self, loop: "AbstractEventLoop") -> None:
        self.caller.await_on(loop)

    def is_up(self, deadline: Deadline) -> bool:
        return self.caller.is_up(deadline)


def logits_in(spec: VictimSpec, block: Collection[str], answer: Any, count: int) -> list[Logits]:
    chances = probabilities_in(rows_of(answer, count), spec.labels, block)
    logits = np.log(chances.clip(_LEAST_CHANCE))
    if spec.head == "sigmoid":
        logits -= np.log((1 - chances).clip(_LEAST_CHANCE))
    elif np.abs(chances.sum(axis=1) - 1).max() > ROUNDING:
        raise ModelError(
            "The classifier's probabilities do not add up to 1. "
            "If each label is decided alone, give head='sigmoid'."
        )
    return list(logits.astype(np.float32))
