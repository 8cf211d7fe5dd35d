"""The paper's model-based scores (Eq. 5), stored as plain numbers and run on numpy."""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

Features = NDArray[np.float32]


class Scorer(StrEnum):
    FLIPS = "flips"
    MLP = "mlp"
    MLP_SORTED = "mlp-sorted"
    XGBOOST = "xgboost"
    XGBOOST_SORTED = "xgboost-sorted"

    @property
    def is_sorted(self) -> bool:
        return self.endswith("-sorted")


class Layer(msgspec.Struct, frozen=True):
    weights: list[list[float]]
    """A row for each output."""
    biases: list[float]


class Perceptron(msgspec.Struct, frozen=True, tag="mlp"):
    layers: list[Layer]
    """With ReLU between them."""

    def check(self, width: int) -> None:
        for layer in self.layers:
            if np.shape(layer.weights) != (len(layer.biases), width):
                raise ValueError("its layers do not fit together")
            width = len(layer.biases)
        if width != 1:
            raise ValueError("its last layer must have one output")

    def logit(self, features: Features) -> float:
        values = features.astype(np.float64)
        for depth, layer in enumerate(self.layers):
            entering = np.maximum(values, 0) if depth else values
            # Not by BLAS, whose idle threads would spin on the cores that the graphs need.
            values = np.einsum("oi,i->o", layer.weights, entering) + layer.biases
        return float(values.item())


class Split(msgspec.Struct, frozen=True, array_like=True):
    feature: Annotated[int, msgspec.Meta(ge=0)]
    cut: float
    below: "Split | float"
    otherwise: "Split | float"


class Trees(msgspec.Struct, frozen=True, tag="xgboost"):
    trees: list[Split | float]

    def check(self, width: int) -> None:
        nodes = list(self.trees)
        while nodes:
            if isinstance(node := nodes.pop(), Split):
                if node.feature >= width:
                    raise ValueError("a tree reads a margin past the classifier's width")
                nodes += [node.below, node.otherwise]

    def logit(self, features: Features) -> float:
        values, total = features.tolist(), 0.0
        for node in self.trees:
            while isinstance(node, Split):
                node = node.below if values[node.feature] < node.cut else node.otherwise
            total += node
        return total


class MarginClassifier(msgspec.Struct, frozen=True):
    width: Annotated[int, msgspec.Meta(ge=1, le=4096)]
    is_sorted: bool
    model: Perceptron | Trees

    def __post_init__(self) -> None:
        self.model.check(self.width)

    def __call__(self, margins: Sequence[float]) -> float:
        return sigmoid(self.model.logit(feature_row(margins, self.width, self.is_sorted)))


def feature_row(margins: Sequence[float], width: int, is_sorted: bool) -> Features:
    """Cut to `width`, or padded with ones."""
    kept = (sorted(margins) if is_sorted else margins)[:width]
    row = np.ones(width, np.float32)
    row[: len(kept)] = kept
    return row


def sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(min(-logit, 700)))
