"""Activation functions and their slopes, under their names in transformers."""

import math

from clozeguard_export.convert.graphs.builder import GraphBuilder
from clozeguard_export.convert.graphs.products import Product

_WITH_BIAS = {"gelu": "BiasGelu", "gelu_new": "FastGelu"}
_CUBIC = 0.044715


def activate(graph: GraphBuilder, activation: str, x: Product) -> str:
    if activation in _WITH_BIAS:
        return graph.op(_WITH_BIAS[activation], x.value, x.bias)
    return graph.op(activation.title(), x.with_bias(graph))


def slope(graph: GraphBuilder, activation: str, x: Product) -> str:
    slopes = {"gelu": _gelu, "gelu_new": _tanh_gelu, "relu": _relu, "tanh": _tanh}
    return slopes[activation](graph, x.with_bias(graph))


def _relu(graph: GraphBuilder, x: str) -> str:
    return graph.op("Sign", graph.op("Relu", x))


def _tanh(graph: GraphBuilder, x: str) -> str:
    y = graph.op("Tanh", x)
    return graph.op("Sub", 1.0, graph.op("Mul", y, y))


def _gelu(graph: GraphBuilder, x: str) -> str:
    erf = graph.op("Erf", graph.op("Mul", x, 1 / math.sqrt(2)))
    cumulative = graph.op("Add", graph.op("Mul", erf, 0.5), 0.5)
    bell = graph.op("Exp", graph.op("Mul", graph.op("Mul", x, x), -0.5))
    density = graph.op("Mul", bell, 1 / math.sqrt(2 * math.pi))
    return graph.op("Add", cumulative, graph.op("Mul", x, density))


def _tanh_gelu(graph: GraphBuilder, x: str) -> str:
    def x_times(square_weight: float) -> str:
        square = graph.op("Mul", graph.op("Mul", x, x), square_weight)
        scaled = graph.op("Mul", x, math.sqrt(2 / math.pi))
        return graph.op("Mul", scaled, graph.op("Add", square, 1.0))

    inner = x_times(_CUBIC)
    from_inner = graph.op("Mul", _tanh(graph, inner), x_times(3 * _CUBIC))
    doubled = graph.op("Add", graph.op("Add", graph.op("Tanh", inner), 1.0), from_inner)
    return graph.op("Mul", doubled, 0.5)
