"""The kinds of graph: classify, classify and show states, classify and rank, fill a mask."""

from dataclasses import replace

from onnx import TensorProto

from clozeguard.bundle import VictimSpec
from clozeguard_export.graphs.backward import BackwardWriter, flip_gradient
from clozeguard_export.graphs.builder import GraphBuilder
from clozeguard_export.graphs.encoder import EncoderWriter, layer_norm
from clozeguard_export.graphs.nonlinear import activate, slope
from clozeguard_export.graphs.products import FloatProducts, Product, Products, Storage
from clozeguard_export.sources.architectures import Classifier, Filler

CANDIDATES = 32


def write_classifier(graph: GraphBuilder, classifier: Classifier, products: Products) -> None:
    """Output `logits`."""
    _write_logits(EncoderWriter(graph, classifier.encoder, products), classifier)


def write_states(graph: GraphBuilder, classifier: Classifier, products: Products) -> None:
    """Output `logits`, and each token's `states` half-way up and before the last layer."""
    writer = EncoderWriter(graph, classifier.encoder, products)
    _write_logits(writer, classifier)
    middle, late = writer.states[len(writer.states) // 2], writer.states[-1]
    shape: list[str | int] = ["rows", "tokens", state_size(classifier)]
    graph.output("states", graph.op("Concat", middle, late, axis=-1), TensorProto.FLOAT, shape)


def state_size(classifier: Classifier) -> int:
    return 2 * classifier.dense.in_features


def write_gradient(
    graph: GraphBuilder, classifier: Classifier, products: Products, spec: VictimSpec
) -> None:
    """Output fp32 `logits`, and `importance`: the norm of each token's gradient.

    Only the backward pass uses `products`, since the label must be the classifier's own.
    """
    forward = EncoderWriter(graph, classifier.encoder, FloatProducts())
    dense, logits = _write_logits(forward, classifier)
    to_logits = flip_gradient(graph, logits, spec)
    to_pooled = graph.op("MatMul", to_logits, classifier.output.weight)
    to_dense = graph.op("Mul", to_pooled, slope(graph, classifier.activation, dense))
    to_hidden = graph.op("MatMul", to_dense, classifier.dense.weight)
    to_embeddings = BackwardWriter(forward, products).write(to_hidden)
    importance = graph.op("ReduceL2", to_embeddings, [-1], keepdims=0)
    graph.output("importance", importance, TensorProto.FLOAT, ["rows", "tokens"])


def write_filler(graph: GraphBuilder, filler: Filler, products: Products) -> None:
    """Output the k best tokens at each `mask_position`, and how likely some given ones are."""
    writer = EncoderWriter(graph, filler.encoder, products)
    hidden = writer.write(graph.input("mask_position", TensorProto.INT64, ["rows"]))
    dense = graph.op("MatMul", hidden, filler.dense.weight.T)
    activated = activate(graph, filler.activation, Product(dense, filler.dense.bias))
    hidden = layer_norm(graph, activated, filler.norm)
    decoder = replace(products.dense(filler.decoder), storage=Storage.AS_TABLE)
    [product] = products.multiply(graph, hidden, decoder)
    logits = product.with_bias(graph)
    _, top_ids = graph.op_with_outputs(
        "TopK", [True, True], logits, graph.input("k", TensorProto.INT64, [1])
    )
    graph.output("top_ids", top_ids, TensorProto.INT64, ["rows", "k"])
    word_ids = graph.op("Unsqueeze", graph.input("word_id", TensorProto.INT64, ["rows"]), [1])
    log_probs = graph.op("LogSoftmax", logits, axis=-1)
    picked = graph.op("GatherElements", log_probs, word_ids, axis=1)
    graph.output("word_log_prob", picked, TensorProto.FLOAT, ["rows", 1])
    shape: list[str | int] = ["rows", CANDIDATES]
    candidates = graph.input("candidate_ids", TensorProto.INT64, shape)
    picked = graph.op("GatherElements", log_probs, candidates, axis=1)
    graph.output("candidate_log_probs", picked, TensorProto.FLOAT, shape)


def _write_logits(writer: EncoderWriter, classifier: Classifier) -> tuple[Product, str]:
    graph, products = writer.graph, FloatProducts()
    [dense] = products.multiply(graph, writer.write(), products.dense(classifier.dense))
    pooled = activate(graph, classifier.activation, dense)
    [output] = products.multiply(graph, pooled, products.dense(classifier.output))
    logits = output.with_bias(graph)
    graph.output("logits", logits, TensorProto.FLOAT, ["rows", classifier.output.out_features])
    return dense, logits
