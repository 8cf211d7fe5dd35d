"""Reads the numbers of a SetFit head, which is a pickle.

That happens in a process of its own, since even an inert pickle can overflow a stack or never end.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clozeguard.errors import ExportError
from clozeguard_export.convert.sources.inert_pickles import array_of, load

# As SetFitHead adds to its temperature.
_EPSILON = 1e-5
_MOST_SECONDS = 120


class LinearHead(NamedTuple):
    weight: NDArray[Any]
    bias: NDArray[Any]
    classes: list[Any]
    """Numbers or strings."""
    is_multi_label: bool


def read_head(path: Path) -> LinearHead:
    command = [sys.executable, "-P", "-m", __name__, str(path)]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_MOST_SECONDS, check=True)
    except subprocess.SubprocessError as error:
        raise ExportError(f"Cannot read {path}: it made its reader fail or hang.") from error
    if isinstance(found := json.loads(done.stdout), str):
        raise ExportError(f"Cannot read {path}: {found}.")
    weight, bias, classes, is_multi_label = found
    return LinearHead(np.array(weight), np.array(bias), classes, is_multi_label)


def _linear(head: Any) -> LinearHead:
    kind = type(head).__name__
    if kind in ("LogisticRegression", "LogisticRegressionCV"):
        weight = array_of(head.coef_)
        bias = np.broadcast_to(array_of(head.intercept_), len(weight))
        if len(weight) == 1:
            # A sigmoid is a softmax against zero.
            weight, bias = np.vstack([0 * weight, weight]), np.array([0, *bias])
        return LinearHead(weight, bias, array_of(head.classes_).tolist(), False)
    if kind == "SetFitHead":
        own, heat = head._modules["linear"]._parameters, array_of(head.temperature) + _EPSILON
        weight = array_of(own["weight"]) / heat
        bias = np.zeros(len(weight)) if own["bias"] is None else array_of(own["bias"]) / heat
        return LinearHead(weight, bias, list(range(len(weight))), bool(head.multitarget))
    if kind in ("MultiOutputClassifier", "OneVsRestClassifier"):
        parts = list(map(_linear, head.estimators_))
        is_multi_label = kind[0] == "M" or head.label_binarizer_.y_type_.startswith("multilabel")
        if is_multi_label and all(len(part.classes) == 2 for part in parts):
            weight = np.array([part.weight[1] for part in parts])
            bias = np.array([part.bias[1] for part in parts])
            return LinearHead(weight, bias, list(range(len(parts))), True)
    raise ValueError(f"this model's head is a {kind}, and export takes linear ones")


def _as_json(path: Path) -> str:
    """The head, or else why it cannot be read."""
    try:
        with path.open("rb") as file:
            weight, bias, *rest = _linear(load(file))
        return json.dumps([weight.astype(float).tolist(), bias.astype(float).tolist(), *rest])
    except Exception as error:  # A damaged pickle can raise anything.
        return json.dumps(str(error) or type(error).__name__)


if __name__ == "__main__":
    print(_as_json(Path(sys.argv[1])))
