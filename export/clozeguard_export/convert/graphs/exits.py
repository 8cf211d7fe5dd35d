"""An edge bundle's classifier, which a text may leave after some of its layers.

The heads that decide are inputs, so that they are fitted on traffic with no new export.
"""

from functools import partial
from itertools import pairwise

import numpy as np
from onnx import TensorProto

from clozeguard_export.convert.graphs.builder import GraphBuilder
from clozeguard_export.convert.graphs.encoder import EncoderWriter
from clozeguard_export.convert.graphs.models import write_head
from clozeguard_export.convert.graphs.products import Products
from clozeguard_export.convert.sources.architectures import Classifier

# Each exit costs every text a little time.
_MOST_EXITS = 5


def exit_layers(classifier: Classifier) -> list[int]:
    """The last layer is computed for one token, so leaving just before it would save nothing."""
    depth = len(classifier.encoder.layers)
    step = -(-(depth - 2) // _MOST_EXITS)
    return list(range(step, depth - 1, step)) if depth > 2 else []


def write_with_exits(graph: GraphBuilder, classifier: Classifier, products: Products) -> None:
    """Output `logits`, and for a row that `may_exit`, which `exit` it took and its `summary` there.

    A row that took none has the number of exits. `summaries` are those at `summarised` exits.
    """
    writer, layers = EncoderWriter(graph, classifier.encoder, products), exit_layers(classifier)
    size, labels = 3 * classifier.dense.in_features, classifier.output.out_features
    weights = graph.input("exit_weights", TensorProto.FLOAT, [len(layers), size])
    biases = graph.input("exit_biases", TensorProto.FLOAT, [len(layers)])
    may_exit = graph.input("may_exit", TensorProto.INT32, ["rows"])
    must_go_on = graph.op("Equal", may_exit, np.array(0, np.int32))
    summarise = _Summariser(graph, writer.attention_mask)
    hidden = writer.inner_layers(writer.embed(), 0, layers[0])
    going: list[str] = []
    summaries = []
    for at, (start, stop) in enumerate(pairwise([*layers, -1])):
        summaries.append(summary := summarise(hidden))
        # Not by MatMul, whose rounding depends on the number of rows.
        terms = graph.op("Mul", summary, graph.op("Gather", weights, np.array(at)))
        lead = graph.op("ReduceSum", terms, [-1], keepdims=0)
        leaves = graph.op("Less", graph.op("Add", lead, graph.op("Gather", biases, [at])), 0.0)
        stays = graph.op("Or", must_go_on, graph.op("Not", leaves))
        going.append(graph.op("And", going[-1], stays) if going else stays)
        rows = graph.op("Reshape", graph.op("NonZero", going[-1]), [-1])
        any_left = graph.op("Cast", graph.op("Size", rows), to=TensorProto.BOOL)
        hidden = graph.either(
            any_left, partial(_on_rows, writer, hidden, rows, start, stop), hidden
        )
    logits = graph.either(
        any_left,
        lambda: write_head(graph, classifier, writer.last_layer(hidden))[1],
        graph.op("Expand", graph.op("Unsqueeze", lead, [1]), [1, labels]),
    )
    graph.output("logits", logits, TensorProto.FLOAT, ["rows", labels])
    # A row that has left keeps its states, so the last summary is that of its exit.
    graph.output("summary", summary, TensorProto.FLOAT, ["rows", size])
    passed = graph.op("Cast", _stacked(graph, going), to=TensorProto.INT32)
    graph.output(
        "exit", graph.op("ReduceSum", passed, [1], keepdims=0), TensorProto.INT32, ["rows"]
    )
    chosen = graph.input("summarised", TensorProto.INT64, ["cached"])
    kept = graph.op("Gather", _stacked(graph, summaries), chosen, axis=1)
    graph.output("summaries", kept, TensorProto.FLOAT, ["rows", "cached", size])


class _Summariser:
    """The first token's state, and the mean and the maximum over all tokens."""

    def __init__(self, graph: GraphBuilder, attention_mask: str) -> None:
        self._graph = graph
        mask = graph.op("Cast", graph.op("Unsqueeze", attention_mask, [2]), to=TensorProto.FLOAT)
        self._shares = graph.op("Div", mask, graph.op("ReduceSum", mask, [1]))
        self._floor = graph.op("Mul", graph.op("Sub", mask, 1.0), 1e9)

    def __call__(self, hidden: str) -> str:
        graph = self._graph
        first = graph.op("Gather", hidden, np.array(0), axis=1)
        mean = graph.op("ReduceSum", graph.op("Mul", hidden, self._shares), [1], keepdims=0)
        most = graph.op("ReduceMax", graph.op("Add", hidden, self._floor), [1], keepdims=0)
        return graph.op("Concat", first, mean, most, axis=1)


def _on_rows(writer: EncoderWriter, hidden: str, rows: str, start: int, stop: int) -> str:
    graph = writer.graph
    writer.key_mask = graph.op("Gather", writer.attention_mask, rows)
    deeper = writer.inner_layers(graph.op("Gather", hidden, rows), start, stop)
    writer.key_mask = writer.attention_mask
    return graph.op("ScatterND", hidden, graph.op("Unsqueeze", rows, [1]), deeper)


def _stacked(graph: GraphBuilder, values: list[str]) -> str:
    return graph.op("Concat", *(graph.op("Unsqueeze", each, [1]) for each in values), axis=1)
