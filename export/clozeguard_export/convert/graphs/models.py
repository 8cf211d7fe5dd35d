"""The kinds of graph: classify, classify and show states, classify and rank, fill a mask."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from onnx import TensorProto
from torch import Tensor

from clozeguard.bundle.manifest import VictimSpec
from clozeguard_export.convert.graphs.backward import BackwardWriter, flip_gradient
from clozeguard_export.convert.graphs.builder import GraphBuilder
from clozeguard_export.convert.graphs.cache import write_cache
from clozeguard_export.convert.graphs.encoder import EncoderWriter, layer_norm
from clozeguard_export.convert.graphs.nonlinear import activate, slope
from clozeguard_export.convert.graphs.products import (
    Dense,
    FloatProducts,
    Product,
    Products,
    Storage,
)
from clozeguard_export.convert.sources.architectures import Classifier, Filler

CANDIDATES = 32
_FEWEST_COMMON_TOKENS = 12_000
_TIE_BREAK = 2.0**-40


class PlantedHead(NamedTuple):
    """One hidden layer, from a word's states to the log-odds that it was planted."""

    centre: Tensor
    spread: Tensor
    hidden: Tensor
    hidden_bias: Tensor
    output: Tensor
    output_bias: Tensor


def write_classifier(
    graph: GraphBuilder, classifier: Classifier, products: Products, caches: bool = False
) -> EncoderWriter:
    """Output `logits`. With `caches`, it can give its keys and values, and in int8 take them."""
    writer = EncoderWriter(graph, classifier.encoder, products, caches and products.is_for_cpu)
    _write_logits(writer, classifier)
    if caches:
        write_cache(graph, [each for own in writer.traces for each in (own.key, own.value)])
    return writer


def write_states(
    graph: GraphBuilder, classifier: Classifier, products: Products, caches: bool = False
) -> None:
    """The same, and each token's `states` half-way up and before the last layer."""
    writer = write_classifier(graph, classifier, products, caches)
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
    """Output the k best tokens at each row's `mask_position`, and how likely its `word_id` is."""
    writer = EncoderWriter(graph, filler.encoder, products)
    _, logits = _write_top_tokens(writer, filler, products, None)
    word_ids = graph.op("Unsqueeze", graph.input("word_id", TensorProto.INT64, ["rows"]), [1])
    log_probs = graph.op("LogSoftmax", logits, axis=-1)
    picked = graph.op("GatherElements", log_probs, word_ids, axis=1)
    graph.output("word_log_prob", picked, TensorProto.FLOAT, ["rows", 1])


def write_chooser(
    graph: GraphBuilder, filler: Filler, products: Products, head: PlantedHead | None = None
) -> None:
    """The same, and how likely `candidate_ids` are, with a head cut to those and to common tokens.

    For one row, the whole head is a third of the weights that are read. With `head` it also says
    which words were planted, since a graph of its own would hold every weight a second time.
    """
    decoder = filler.decoder
    # Vocabularies are built by frequency, so the first tokens hold nearly all of the probability.
    width = min(max(decoder.out_features // 4, _FEWEST_COMMON_TOKENS), decoder.out_features)
    writer = EncoderWriter(graph, filler.encoder, products)
    hidden, logits = _write_top_tokens(writer, filler, products, width)
    if head:
        _write_planted(writer, products, head)
    log_probs = graph.op("LogSoftmax", logits, axis=-1)
    log_total = graph.op("Gather", graph.op("Sub", logits, log_probs), [0], axis=1)

    def log_probs_of(ids: str) -> str:
        rows = products.look_up(graph, decoder.weight, ids)
        dots = graph.op("MatMul", rows, graph.op("Unsqueeze", hidden, [2]))
        own = graph.op("Add", graph.op("Squeeze", dots, [2]), graph.op("Gather", decoder.bias, ids))
        return graph.op("Sub", own, log_total)

    word_ids = graph.op("Unsqueeze", graph.input("word_id", TensorProto.INT64, ["rows"]), [1])
    graph.output("word_log_prob", log_probs_of(word_ids), TensorProto.FLOAT, ["rows", 1])
    shape: list[str | int] = ["rows", CANDIDATES]
    candidates = graph.input("candidate_ids", TensorProto.INT64, shape)
    graph.output("candidate_log_probs", log_probs_of(candidates), TensorProto.FLOAT, shape)


def write_word_states(graph: GraphBuilder, filler: Filler, products: Products) -> None:
    """Output the `states` that a planted-word head reads."""
    (writer := EncoderWriter(graph, filler.encoder, products)).write()
    shape: list[str | int] = ["rows", "tokens", 3 * filler.dense.in_features]
    graph.output("states", _word_states(writer), TensorProto.FLOAT, shape)


def _word_states(writer: EncoderWriter) -> str:
    """A third of the way up, two thirds, and before the last layer."""
    states, depth = writer.states, len(writer.states)
    return writer.graph.op(
        "Concat", states[depth // 3], states[2 * depth // 3], states[-1], axis=-1
    )


def _write_planted(writer: EncoderWriter, products: Products, head: PlantedHead) -> None:
    """Output `planted` for each token. Those with the same `word_numbers` are averaged."""
    graph = writer.graph
    numbers = graph.input("word_numbers", TensorProto.INT32, ["rows", "tokens"])
    scaled = graph.op("Mul", graph.op("Sub", _word_states(writer), head.centre), 1 / head.spread)
    [hidden] = products.multiply(graph, scaled, Dense(head.hidden, head.hidden_bias))
    is_same = graph.op("Equal", *(graph.op("Unsqueeze", numbers, [axis]) for axis in (1, 2)))
    shares = graph.op("Where", is_same, 1.0, 0.0)
    sums = graph.op("MatMul", shares, hidden.with_bias(graph))
    means = graph.op("Div", sums, graph.op("ReduceSum", shares, [-1]))
    terms = graph.op("Mul", graph.op("Relu", means), head.output)
    planted = graph.op("Add", graph.op("ReduceSum", terms, [-1], keepdims=0), head.output_bias)
    graph.output("planted", planted, TensorProto.FLOAT, ["rows", "tokens"])


def _write_top_tokens(
    writer: EncoderWriter, filler: Filler, products: Products, width: int | None
) -> tuple[str, str]:
    """Return what the decoder is given, and its logits."""
    graph = writer.graph
    hidden = writer.write(graph.input("mask_position", TensorProto.INT64, ["rows"]))
    dense = graph.op("MatMul", hidden, filler.dense.weight.T)
    activated = activate(graph, filler.activation, Product(dense, filler.dense.bias))
    hidden = layer_norm(graph, activated, filler.norm)
    decoder = replace(products.dense(filler.decoder), storage=Storage.AS_TABLE, width=width)
    [product] = products.multiply(graph, hidden, decoder)
    logits = product.with_bias(graph)
    ranked = logits
    if not products.is_for_cpu:
        # A GPU's TopK breaks ties its own way, and half precision has many. The lower id wins.
        nudges = np.arange(len(product.bias)) * _TIE_BREAK
        ranked = graph.op("Sub", graph.op("Cast", logits, to=TensorProto.DOUBLE), nudges)
    _, top_ids = graph.op_with_outputs(
        "TopK", [True, True], ranked, graph.input("k", TensorProto.INT64, [1])
    )
    graph.output("top_ids", top_ids, TensorProto.INT64, ["rows", "k"])
    return hidden, logits


def write_head(graph: GraphBuilder, classifier: Classifier, hidden: str) -> tuple[Product, str]:
    """With its first product, which the backward pass needs."""
    products = FloatProducts()
    [dense] = products.multiply(graph, hidden, products.dense(classifier.dense))
    pooled = activate(graph, classifier.activation, dense)
    [output] = products.multiply(graph, pooled, products.dense(classifier.output))
    return dense, output.with_bias(graph)


def _write_logits(writer: EncoderWriter, classifier: Classifier) -> tuple[Product, str]:
    graph = writer.graph
    dense, logits = write_head(graph, classifier, writer.write())
    graph.output("logits", logits, TensorProto.FLOAT, ["rows", classifier.output.out_features])
    return dense, logits
