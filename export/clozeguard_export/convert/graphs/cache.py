"""A text's keys and values, kept from one run so that another can price a change to it.

Every input here may be empty, and then the graph computes just what it would without them.
"""

from collections.abc import Sequence

import numpy as np
import torch
from onnx import TensorProto

from clozeguard_export.convert.graphs.builder import GraphBuilder
from clozeguard_export.convert.graphs.products import Product


def write_cache(graph: GraphBuilder, projections: Sequence[Product]) -> None:
    """Output `cache`: every layer's key and value, for the tokens at `cached_positions`."""
    positions = graph.input("cached_positions", TensorProto.INT64, ["cached"])
    kept = (graph.op("Gather", each.value, positions, axis=1) for each in projections)
    biases = torch.cat([each.bias for each in projections])
    cache = graph.op("Add", graph.op("Concat", *kept, axis=-1), biases)
    graph.output("cache", cache, TensorProto.FLOAT, ["rows", "cached", len(biases)])


class CacheReader:
    """Lets each row also attend to those tokens of `past`, a cache, that its `past_mask` keeps."""

    def __init__(self, graph: GraphBuilder, count: int, width: int) -> None:
        self._graph = graph
        self.mask = graph.input("past_mask", TensorProto.INT32, ["rows", "context"])
        self.skipped = graph.input("skipped", TensorProto.INT32, ["rows", "tokens"])
        """What to add to each token's position, since a row holds only parts of its text."""
        past = graph.input("past", TensorProto.FLOAT, ["context", count * width])
        parts = graph.op_with_outputs("Split", [True] * count, past, axis=1, num_outputs=count)
        self._parts = iter(parts)
        self._shape = graph.op("Concat", graph.op("Shape", self.mask), np.array([width]), axis=0)

    def before(self, own: Product) -> str:
        """The next key or value of the cache, and then the row's own."""
        # Attention adds the bias to both.
        past = self._graph.op("Sub", next(self._parts), own.bias)
        return self._graph.op(
            "Concat", self._graph.op("Expand", past, self._shape), own.value, axis=1
        )
