"""Settles what a classifier's outputs mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from clozeguard.bundle.manifest import Source, VictimSpec
from clozeguard.errors import ExportError, InputError

HeadType = Literal["softmax", "sigmoid"]
Thresholds = float | Mapping[str, float] | None

_EVEN_ODDS = 0.5


@dataclass(frozen=True)
class HeadChoice:
    """What the user said. Where that is nothing, the model's shape and config decide."""

    head: HeadType | None = None
    thresholds: Thresholds = None

    def for_function(self, source: Source, labels: Sequence[str]) -> VictimSpec:
        if not labels or len(set(labels)) < len(labels):
            raise InputError(f"Give labels, a different name for each probability, not {labels}.")
        head = self.for_labels(source.name, labels)
        return VictimSpec(
            source,
            max_tokens=0,
            truncation_side="right",
            route="function",
            ranking="occlusion",
            **head,
        )

    def for_labels(
        self, name: str, labels: Sequence[str], multi_label: bool = False
    ) -> dict[str, Any]:
        """The head's fields of a `VictimSpec`."""
        head = self.head or ("sigmoid" if multi_label or len(labels) == 1 else "softmax")
        if head not in ("softmax", "sigmoid"):
            raise InputError(f"The head is softmax or sigmoid, not {head!r}.")
        if len(set(labels)) < len(labels):
            raise ExportError(f"{name} gives two classes the same name. Correct its labels.")
        if head == "softmax" and len(labels) == 1:
            raise InputError(f"{name} has a single logit, and a softmax needs two or more.")
        if head == "softmax" and self.thresholds is not None:
            raise InputError(
                f"{name} has a softmax head, which takes no thresholds. "
                "If each of its labels is decided alone, give --head sigmoid."
            )
        thresholds = self._threshold_of_each(labels) if head == "sigmoid" else []
        return {"labels": list(labels), "head": head, "thresholds": thresholds}

    def _threshold_of_each(self, labels: Sequence[str]) -> list[float]:
        given = {} if self.thresholds is None else self.thresholds
        named = given if isinstance(given, Mapping) else dict.fromkeys(labels, given)
        for label, threshold in named.items():
            if label not in labels:
                raise InputError(f"There is no label {label!r}. Choose from: {', '.join(labels)}.")
            if not 0 < threshold < 1:
                raise InputError(f"A threshold must be between 0 and 1, not {threshold!r}.")
        return [float(named.get(label, _EVEN_ODDS)) for label in labels]
