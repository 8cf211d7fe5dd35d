"""What export needs of a classifier, whatever form it came in."""

from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from clozeguard.bundle.manifest import Graphs, VictimSpec

MLM_GRAPH, VICTIM_GRAPH, LABEL_GRAPH = "mlm.onnx", "victim.onnx", "label.onnx"
GRADIENT_GRAPH, STATES_GRAPH, VICTIM_WEIGHTS = "gradient.onnx", "states.onnx", "victim.weights"
ROUGH_GRAPH, CHOOSER_GRAPH = "rough.onnx", "mlm.chooser.onnx"


ONE_GRAPH = Graphs(label=VICTIM_GRAPH, gradient=None, mlm=None, victim=VICTIM_GRAPH)


class Expected(NamedTuple):
    logits: NDArray[np.float32]
    gradient_norms: NDArray[np.float32] | None
    """One for each token."""


class Route(Protocol):
    @property
    def tokenizer(self) -> Tokenizer: ...

    def write(self, folder: Path, precision: str) -> tuple[VictimSpec, Graphs]: ...

    def write_for_edge(self, folder: Path) -> tuple[VictimSpec, Graphs]:
        """One graph, in int8 where that is faithful."""

    def logits(self, text: str, second: str | None = None) -> NDArray[np.float32]:
        """As `expect` gives them, but with no gradient."""

    def expect(self, text: str, second: str | None = None) -> Expected:
        """What the classifier itself gives for one text or pair, with no padding."""
