"""The encoder's forward pass in fused operators, shared by every graph."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from onnx import TensorProto
from torch import Tensor, nn

from clozeguard_export.convert.graphs.builder import GraphBuilder
from clozeguard_export.convert.graphs.cache import CacheReader
from clozeguard_export.convert.graphs.nonlinear import activate
from clozeguard_export.convert.graphs.products import Dense, Product, Products
from clozeguard_export.convert.sources.architectures import Encoder, Layer

# A few feed-forward neurons reach 100 where the rest stay under 6. In int8 they would set the
# scale of the whole token, so the loudest are computed apart, in fp32.
_LOUD_NEURONS = 16


@dataclass(frozen=True)
class LayerTrace:
    """The values of one layer that its backward pass needs."""

    query: Product
    key: Product
    value: Product
    attention_sum: str
    expanded: Product
    output_sum: str


class EncoderWriter:
    """Writes an encoder that takes `input_ids` and `attention_mask`."""

    def __init__(
        self, graph: GraphBuilder, encoder: Encoder, products: Products, reads_cache: bool = False
    ) -> None:
        self.graph = graph
        self.encoder = encoder
        self.input_ids = graph.input("input_ids", TensorProto.INT32, ["rows", "tokens"])
        self.attention_mask = graph.input("attention_mask", TensorProto.INT32, ["rows", "tokens"])
        self.embedding_sum = ""
        self.traces: list[LayerTrace] = []
        self.states: list[str] = []
        """What enters each layer."""
        self._products, self._past, self.key_mask = products, None, self.attention_mask
        if reads_cache:
            width = encoder.layers[0].key.out_features
            self._past = CacheReader(graph, 2 * len(encoder.layers), width)
            self.key_mask = graph.op("Concat", self._past.mask, self.attention_mask, axis=1)

    def write(self, positions: str | None = None) -> str:
        """Return the last hidden state at one position of each row, the first by default.

        Nothing reads the other positions, so the last layer computes only their keys and values.
        """
        return self.last_layer(self.inner_layers(self.embed()), positions)

    def embed(self) -> str:
        self._position_ids = self._in_segments(self._count_positions())
        if self._past:
            self._position_ids = self.graph.op("Add", self._position_ids, self._past.skipped)
        self.states.append(self._embed(self._position_ids))
        return self.states[0]

    def inner_layers(self, hidden: str, start: int = 0, stop: int = -1) -> str:
        for depth, layer in enumerate(self.encoder.layers[start:stop], start):
            if depth == 0 and self._products.is_for_cpu:
                projected = self._project_distinct_tokens(layer, hidden, self._position_ids)
            else:
                projected = self._project(hidden, layer.query, layer.key, layer.value)
            hidden = self._layer(layer, hidden, *projected)
            self.states.append(hidden)
        return hidden

    def last_layer(self, hidden: str, positions: str | None = None) -> str:
        graph, last_layer = self.graph, self.encoder.layers[-1]
        if positions is None:
            read = graph.op("Gather", hidden, [0], axis=1)
        else:
            indices = graph.op("Unsqueeze", positions, [1, 2])
            read = graph.op("GatherND", hidden, indices, batch_dims=1)
        # Twice, since a lone query takes a kernel whose rounding depends on the padding.
        read = graph.op("Concat", read, read, axis=1)
        [query] = self._project(read, last_layer.query)
        key, value = self._project(hidden, last_layer.key, last_layer.value)
        output = self._layer(last_layer, read, query, key, value)
        return graph.op("Gather", output, np.array(0), axis=1)

    def _embed(self, position_ids: str) -> str:
        graph, encoder = self.graph, self.encoder
        words = self._products.look_up(graph, encoder.words.weight, self.input_ids)
        places = graph.op("Gather", self._places, position_ids)
        hidden, self.embedding_sum = self._add_and_norm(words, places, encoder.embedding_norm)
        if encoder.widen is None:
            return hidden
        return graph.op(
            "Add", graph.op("MatMul", hidden, encoder.widen.weight.T), encoder.widen.bias
        )

    @cached_property
    def _places(self) -> Tensor:
        """The embedding of each position, once for each segment."""
        positions, segments = self.encoder.positions.weight, self.encoder.token_types
        if segments is None:
            return positions
        used = segments.weight[: 1 + self.encoder.takes_segments]
        return (positions + used[:, None]).flatten(end_dim=1)

    def _in_segments(self, position_ids: str) -> str:
        if not self.encoder.takes_segments:
            return position_ids
        segments = self.graph.input("token_type_ids", TensorProto.INT32, ["rows", "tokens"])
        stride = np.array(self.encoder.positions.num_embeddings, np.int32)
        return self.graph.op("Add", position_ids, self.graph.op("Mul", segments, stride))

    def _count_positions(self) -> str:
        graph, padding_id = self.graph, self.encoder.positions.padding_idx
        along_tokens = np.array(1)
        if padding_id is None:
            return graph.op("CumSum", self.attention_mask, along_tokens, exclusive=1)
        # RoBERTa skips its padding token when it counts, even one typed in the text.
        padding = np.array(padding_id, np.int32)
        is_token = graph.op("Not", graph.op("Equal", self.input_ids, padding))
        counted = graph.op(
            "Mul", graph.op("Cast", is_token, to=TensorProto.INT32), self.attention_mask
        )
        count = graph.op("CumSum", counted, along_tokens)
        return graph.op("Add", graph.op("Mul", count, counted), padding)

    def _project(self, x: str, *linears: nn.Linear) -> list[Product]:
        return self._products.multiply(self.graph, x, *map(self._products.dense, linears))

    def _project_distinct_tokens(
        self, layer: Layer, embedded: str, position_ids: str
    ) -> list[Product]:
        """Project each (token, position) once: the rows of a batch differ in one word only."""
        graph = self.graph
        stride = np.array(len(self._places), np.int32)
        pairs = graph.op("Add", graph.op("Mul", self.input_ids, stride), position_ids)
        pairs = graph.op("Cast", pairs, to=TensorProto.INT64)
        first_seen, inverse = graph.op_with_outputs("Unique", [True, True, True], pairs)[1:]
        flat = graph.op("Flatten", embedded, axis=2)
        distinct = graph.op("Gather", flat, first_seen)
        inverse = graph.op("Reshape", inverse, graph.op("Shape", pairs))
        return [
            Product(graph.op("Gather", product.value, inverse), product.bias)
            for product in self._project(distinct, layer.query, layer.key, layer.value)
        ]

    def _layer(self, layer: Layer, read: str, query: Product, key: Product, value: Product) -> str:
        graph, products = self.graph, self._products
        context = graph.op(
            "MultiHeadAttention",
            query.value,
            *(self._past.before(each) if self._past else each.value for each in (key, value)),
            np.concatenate([query.bias, key.bias, value.bias]),
            self.key_mask,
            num_heads=self.encoder.heads,
        )
        [mixed] = self._project(context, layer.attention_output)
        attended, attention_sum = self._add_and_norm(
            mixed.with_bias(graph), read, layer.attention_norm
        )

        expand = products.dense(layer.expand)
        contract = replace(products.dense(layer.contract), follows_gelu=True)
        expand, contract, residual = self._split_off_loud_neurons(expand, contract, attended)
        [expanded] = products.multiply(graph, attended, expand)
        activated = activate(graph, self.encoder.activation, expanded)
        [contracted] = products.multiply(graph, activated, contract)
        output, output_sum = self._add_and_norm(
            contracted.with_bias(graph), residual, layer.output_norm
        )
        self.traces.append(LayerTrace(query, key, value, attention_sum, expanded, output_sum))
        return output

    def _split_off_loud_neurons(
        self, expand: Dense, contract: Dense, x: str
    ) -> tuple[Dense, Dense, str]:
        """Return the quiet neurons' two layers, and x plus what the loud ones add to it."""
        if contract.samples is None:
            return expand, contract, x
        graph = self.graph
        by_peak = contract.samples.amax(0).argsort(descending=True, stable=True)
        count = min(_LOUD_NEURONS, len(by_peak) // 2)
        loud, quiet = by_peak[:count], by_peak[count:].sort().values
        expanded = graph.op("MatMul", x, expand.weight[:, loud])
        activated = activate(graph, self.encoder.activation, Product(expanded, expand.bias[loud]))
        residual = graph.op("Add", x, graph.op("MatMul", activated, contract.weight[loud]))
        return expand.columns(quiet), contract.rows(quiet), residual

    def _add_and_norm(self, x: str, residual: str, norm: nn.LayerNorm) -> tuple[str, str]:
        """Return the normalised sum, and the sum itself.

        On a CPU these two nodes take less than half the time of SkipLayerNormalization.
        """
        total = self.graph.op("Add", x, residual)
        return layer_norm(self.graph, total, norm), total


def layer_norm(graph: GraphBuilder, x: str, norm: nn.LayerNorm) -> str:
    return graph.op("LayerNormalization", x, norm.weight, norm.bias, epsilon=norm.eps)
