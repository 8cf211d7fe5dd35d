"""What a model's config says of its logits, and refusals of those that decide nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, from_numpy

from clozeguard.bundle.heads import HeadChoice
from clozeguard.bundle.manifest import PairSide, VictimSpec
from clozeguard.errors import ExportError, InputError
from clozeguard.models import logit_cuts

_PAIR_TASKS = {"mnli", "mrpc", "qnli", "qqp", "rte", "stsb", "wnli"}


@dataclass(frozen=True)
class Choices(HeadChoice):
    labels: Sequence[str] | None = None
    """In place of the model's own names."""
    side: PairSide | None = None
    max_tokens: int | None = None
    fuse: bool = True

    def __post_init__(self) -> None:
        if self.side not in (None, "first", "second"):
            raise InputError(f"The side to guard is first or second, not {self.side!r}.")
        if self.max_tokens is not None and self.max_tokens < 8:
            raise InputError(f"max_tokens must be 8 or more, not {self.max_tokens}.")

    def for_config(self, name: str, config: Any) -> dict[str, Any]:
        labels = [str(config.id2label[index]) for index in range(config.num_labels)]
        task = getattr(config, "finetuning_task", None)
        if (task in _PAIR_TASKS or "entailment" in map(str.lower, labels)) and not self.side:
            raise ExportError(
                f"{name} classifies pairs of sentences. "
                "Name the one that an attacker writes: --side first, or --side second."
            )
        if config.problem_type == "regression" and not self.head:
            raise ExportError(
                f"{name} has a regression head, so it takes no decision that could flip. "
                "If its output is a logit, give --head sigmoid."
            )
        is_multi_label = config.problem_type == "multi_label_classification"
        return self.for_labels(name, self.renamed(name, labels), is_multi_label)

    def renamed(self, name: str, labels: Sequence[str]) -> Sequence[str]:
        if self.labels and len(self.labels) != len(labels):
            raise InputError(f"{name} has {len(labels)} labels, not {len(self.labels)}.")
        return self.labels or labels


def flip_objective(spec: VictimSpec, logits: Tensor) -> Tensor:
    """For each row, what rises as its decision nears a flip. Its gradient ranks the words."""
    if spec.head == "sigmoid":
        return _soft_maximum(-(logits - from_numpy(logit_cuts(spec.thresholds))).abs())
    own = logits.argmax(-1, keepdim=True)
    return _soft_maximum(logits.scatter(-1, own, -1e30)) - logits.gather(-1, own)[..., 0]


def _soft_maximum(values: Tensor) -> Tensor:
    """It has logsumexp's gradient, with no Log, which onnxruntime rounds by a row's place."""
    return (values.detach().softmax(-1) * values).sum(-1)
