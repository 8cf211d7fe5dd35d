"""The small heads by which a plainly harmless text leaves an edge bundle's classifier early."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from clozeguard.lazy import lazy

WIDE_MARGIN = 3.0
"""In logits: one that no harmless word closes."""


class Shortcut(msgspec.Struct, frozen=True, dict=True):
    """At each exit, linear estimates of the final lead of the blocked labels, and of each logit."""

    weights: bytes
    """In fp16, on the numbers that summarise a text there."""
    biases: list[list[float]]
    cuts: list[float]
    """A text leaves where its estimated lead is under this."""

    def __post_init__(self) -> None:
        size = sum(map(len, self.biases))
        if not size or len(self.weights) % (2 * size) or len(self.cuts) != len(self.biases):
            raise ValueError("the shortcut's parts differ in size")

    @lazy
    def heads(self) -> NDArray[np.float32]:
        shape = len(self.biases), len(self.biases[0]), -1
        return np.frombuffer(self.weights, "<f2").reshape(shape).astype(np.float32)

    @lazy
    def graph_inputs(self) -> dict[str, NDArray[np.float32]]:
        past_the_cut = np.array(self.biases, np.float32)[:, 0] - np.array(self.cuts, np.float32)
        return {"exit_weights": self.heads[:, 0].copy(), "exit_biases": past_the_cut}

    def estimates(self, exit_: int, summary: NDArray[np.float32]) -> NDArray[np.float32]:
        """The lead, and then the logits."""
        # Not by BLAS, whose idle threads would spin on the cores that the graph needs.
        products: NDArray[np.float32] = np.einsum("os,s->o", self.heads[exit_], summary)
        return products + np.array(self.biases[exit_], np.float32)
