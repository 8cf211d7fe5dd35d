"""Settles what a classifier's logits mean, and refuses those that decide nothing about one text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor, from_numpy

from clozeguard.bundle import VictimSpec
from clozeguard.errors import ExportError, InputError
from clozeguard.models import logit_cuts

Head = Literal["softmax", "sigmoid"]
Thresholds = float | Mapping[str, float] | None

_EVEN_ODDS = 0.5
_PAIR_TASKS = {"mnli", "mrpc", "qnli", "qqp", "rte", "stsb", "wnli"}


@dataclass(frozen=True)
class HeadChoice:
    """What the user said. Where that is nothing, the model's shape and config decide."""

    head: Head | None = None
    thresholds: Thresholds = None

    def for_config(self, name: str, config: Any) -> dict[str, Any]:
        labels = [str(config.id2label[index]) for index in range(config.num_labels)]
        task = getattr(config, "finetuning_task", None)
        if task in _PAIR_TASKS or "entailment" in map(str.lower, labels):
            raise ExportError(
                f"{name} classifies pairs of sentences, and clozeguard examines single texts."
            )
        if config.problem_type == "regression" and not self.head:
            raise ExportError(
                f"{name} has a regression head, so it takes no decision that could flip. "
                "If its output is a logit, give --head sigmoid."
            )
        return self.for_labels(name, labels, config.problem_type == "multi_label_classification")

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


def flip_objective(spec: VictimSpec, logits: Tensor) -> Tensor:
    """For each row, what rises as its decision nears a flip. Its gradient ranks the words."""
    if spec.head == "sigmoid":
        return (-(logits - from_numpy(logit_cuts(spec.thresholds))).abs()).logsumexp(-1)
    own = logits.argmax(-1, keepdim=True)
    return logits.scatter(-1, own, -1e30).logsumexp(-1) - logits.gather(-1, own)[..., 0]
