"""Gets a multi-label model's own probabilities from behind text-embeddings-inference.

That server puts a softmax on any model with several labels, but gives the logits when asked.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from clozeguard.bundle.margin_classifier import sigmoid
from clozeguard.errors import ModelError
from clozeguard.models.outputs import ROUNDING, by_name, rows_of
from clozeguard.runtime.endpoint import Endpoint
from clozeguard.runtime.function import HARMLESS_TEXT, Function

# A softmax model's winner has a logit near 0, or above.
_CLEARLY_NO = -2.0
_FEWEST_DOUBTFUL_LABELS = 3


def applies_no_label(logits: ArrayLike) -> bool:
    """For a harmless text, this is the mark of a model that decides each label alone."""
    return bool(np.size(logits) > 1 and np.max(logits) < _CLEARLY_NO)


def for_head(function: Function, head: str | None) -> Function:
    """`head` is None where the user did not say."""
    if isinstance(function.predict, Endpoint) and head != "softmax":
        served = _AsSigmoids if head else _UnlessMultiLabel
        return replace(function, predict=served(function.predict))
    return function


@dataclass
class _AsSigmoids:
    endpoint: Endpoint
    gives_logits: bool | None = None

    def __call__(self, texts: list[str]) -> Any:
        if self.gives_logits is None:
            # Another server may take no notice of the request.
            usual, raw = (_scores_of_harmless_text(self.endpoint, raw) for raw in (False, True))
            self.gives_logits = not np.allclose(usual, raw, 0, ROUNDING)
        if not self.gives_logits:
            return self.endpoint(texts)
        return [
            {label: sigmoid(logit) for label, logit in (by_name(row) or {}).items()}
            for row in rows_of(self.endpoint(texts, raw_scores=True), len(texts))
        ]


@dataclass
class _UnlessMultiLabel:
    endpoint: Endpoint
    is_checked: bool = False

    def __call__(self, texts: list[str]) -> Any:
        rows = rows_of(self.endpoint(texts), len(texts))
        if not self.is_checked and len(scores := _scores(rows[0])) >= _FEWEST_DOUBTFUL_LABELS:
            is_softmax = abs(sum(scores) - 1) < ROUNDING
            if is_softmax and applies_no_label(_scores_of_harmless_text(self.endpoint, True)):
                raise ModelError(
                    f"{self.endpoint.name} puts a softmax on a model that seems to decide each "
                    "label alone. Give the head: sigmoid if it does, and otherwise softmax."
                )
        self.is_checked = True
        return rows


def _scores_of_harmless_text(endpoint: Endpoint, raw_scores: bool) -> list[float]:
    return _scores(rows_of(endpoint([HARMLESS_TEXT], raw_scores), 1)[0])


def _scores(row: Any) -> list[float]:
    return [score for _, score in sorted((by_name(row) or {}).items())]
