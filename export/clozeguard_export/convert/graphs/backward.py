"""The encoder's backward pass in forward operators: stock onnxruntime has no gradients."""

import math

import numpy as np
import torch
from onnx import TensorProto
from torch import nn

from clozeguard.bundle.manifest import VictimSpec
from clozeguard.models import logit_cuts
from clozeguard_export.convert.graphs import nonlinear
from clozeguard_export.convert.graphs.builder import GraphBuilder
from clozeguard_export.convert.graphs.encoder import EncoderWriter, LayerTrace
from clozeguard_export.convert.graphs.products import Dense, Products, Storage
from clozeguard_export.convert.sources.architectures import Layer

# What MultiHeadAttention adds to the score of a padded key.
_PADDING_SCORE = -10000.0


class BackwardWriter:
    """Carries a gradient from the first position's last hidden state to the word embeddings."""

    def __init__(self, forward: EncoderWriter, products: Products) -> None:
        self._forward = forward
        self._graph = graph = forward.graph
        self._products = products
        is_token = graph.op("Cast", forward.attention_mask, to=TensorProto.FLOAT)
        padding_scores = graph.op("Mul", graph.op("Sub", 1.0, is_token), _PADDING_SCORE)
        self._padding_scores = graph.op("Unsqueeze", padding_scores, [1, 2])

    def write(self, gradient: str) -> str:
        graph, forward = self._graph, self._forward
        # The last layer reads its position twice, and only the first copy is used.
        gradient = graph.op("Pad", graph.op("Unsqueeze", gradient, [1]), [0, 0, 0, 0, 1, 0])
        steps = list(zip(forward.encoder.layers, forward.traces, strict=True))
        for depth, (layer, trace) in enumerate(reversed(steps)):
            to_read, to_hidden = self._layer(layer, trace, gradient)
            if depth == 0:
                to_read = self._pad_to_every_position(to_read)
            gradient = graph.op("Add", to_read, to_hidden)
        if forward.encoder.widen is not None:
            gradient = graph.op("MatMul", gradient, forward.encoder.widen.weight)
        return self._norm(forward.encoder.embedding_norm, forward.embedding_sum, gradient)

    def _layer(self, layer: Layer, trace: LayerTrace, gradient: str) -> tuple[str, str]:
        """Return the gradients for the positions that the layer read, and for keys and values."""
        graph = self._graph
        gradient = self._norm(layer.output_norm, trace.output_sum, gradient)
        slope = nonlinear.slope(graph, self._forward.encoder.activation, trace.expanded)
        to_expanded = graph.op("Mul", self._linear(layer.contract, gradient), slope)
        gradient = graph.op("Add", gradient, self._linear(layer.expand, to_expanded))
        gradient = self._norm(layer.attention_norm, trace.attention_sum, gradient)
        to_context = self._linear(layer.attention_output, gradient)
        to_query, to_key, to_value = self._attention(trace, to_context)
        return (
            graph.op("Add", gradient, self._linear(layer.query, to_query)),
            graph.op("Add", self._linear(layer.key, to_key), self._linear(layer.value, to_value)),
        )

    def _linear(self, linear: nn.Linear, gradient: str) -> str:
        transposed = Dense(
            linear.weight.detach(), torch.zeros(linear.in_features), storage=Storage.AS_FLOATS
        )
        [product] = self._products.multiply(self._graph, gradient, transposed)
        return product.value

    def _attention(self, trace: LayerTrace, to_context: str) -> tuple[str, str, str]:
        graph, heads = self._graph, self._forward.encoder.heads
        head_size = len(trace.query.bias) // heads

        def split(x: str) -> str:
            by_head = graph.op("Reshape", x, [0, 0, heads, head_size])
            return graph.op("Transpose", by_head, perm=[0, 2, 1, 3])

        def merge(x: str) -> str:
            return graph.op("Reshape", graph.op("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, -1])

        def flipped(x: str) -> str:
            return graph.op("Transpose", x, perm=[0, 1, 3, 2])

        query, key, value = (
            split(part.with_bias(graph)) for part in (trace.query, trace.key, trace.value)
        )
        to_context = split(to_context)
        scale = 1 / math.sqrt(head_size)
        # The fused operator keeps no attention weights, so they are computed again.
        scores = graph.op("Mul", graph.op("MatMul", query, flipped(key)), scale)
        weights = graph.op("Softmax", graph.op("Add", scores, self._padding_scores), axis=-1)
        to_weights = graph.op("MatMul", to_context, flipped(value))
        # Summed over a head's channels, not over tokens, so that padding cannot alter rounding.
        context = graph.op("MatMul", weights, value)
        expected = graph.op("ReduceSum", graph.op("Mul", to_context, context), [-1])
        to_scores = graph.op("Mul", weights, graph.op("Sub", to_weights, expected))
        return (
            merge(graph.op("Mul", graph.op("MatMul", to_scores, key), scale)),
            merge(graph.op("Mul", graph.op("MatMul", flipped(to_scores), query), scale)),
            merge(graph.op("MatMul", flipped(weights), to_context)),
        )

    def _norm(self, norm: nn.LayerNorm, x: str, gradient: str) -> str:
        graph = self._graph
        standard, inverse_deviation = graph.op_with_outputs(
            "LayerNormalization",
            [True, False, True],
            x,
            torch.ones_like(norm.weight),
            epsilon=norm.eps,
        )
        gradient = graph.op("Mul", gradient, norm.weight)
        centred = graph.op("Sub", gradient, graph.op("ReduceMean", gradient, [-1]))
        along_x = graph.op("ReduceMean", graph.op("Mul", gradient, standard), [-1])
        across_x = graph.op("Sub", centred, graph.op("Mul", standard, along_x))
        return graph.op("Mul", across_x, inverse_deviation)

    def _pad_to_every_position(self, x: str) -> str:
        graph = self._graph
        tokens = graph.shape_op("Shape", self._forward.input_ids, start=1)
        pads = graph.shape_op(
            "Concat", [0, 0, 0, 0], graph.shape_op("Sub", tokens, [2]), [0], axis=0
        )
        return graph.op("Pad", x, pads)


def flip_gradient(graph: GraphBuilder, logits: str, spec: VictimSpec) -> str:
    """The gradient of `flip_objective` over the logits.

    Cross-entropy's gradient (Eq. 9) is a softmax head's times 1 - p. The ranking is the same, but
    that factor rounds to zero on a confident text.
    """
    if spec.head == "sigmoid":
        to_cuts = graph.op("Sub", logit_cuts(spec.thresholds), logits)
        nearness = graph.op("Softmax", graph.op("Neg", graph.op("Abs", to_cuts)), axis=-1)
        return graph.op("Mul", nearness, graph.op("Sign", to_cuts))
    own = graph.op("Equal", graph.op("ArgMax", logits, axis=-1), np.arange(len(spec.labels)))
    others = graph.op("Softmax", graph.op("Where", own, -math.inf, logits), axis=-1)
    return graph.op("Where", own, -1.0, others)
