"""Matrix products with constant weights, in fp32 or int8. They are most of the run time."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from clozeguard_export.graphs.builder import GraphBuilder


@dataclass(frozen=True)
class Dense:
    """y = x @ weight + bias. `samples` holds typical values of x, where they were recorded."""

    weight: Tensor
    bias: Tensor
    samples: Tensor | None = None
    follows_gelu: bool = False

    def columns(self, chosen: Tensor) -> "Dense":
        return Dense(self.weight[:, chosen], self.bias[chosen], self.samples)

    def rows(self, chosen: Tensor) -> "Dense":
        samples = None if self.samples is None else self.samples[:, chosen]
        return Dense(self.weight[chosen], self.bias, samples, self.follows_gelu)


@dataclass(frozen=True)
class Product:
    """A product that still lacks its bias, which a fused operator can add for free."""

    value: str
    bias: Tensor

    def with_bias(self, graph: GraphBuilder) -> str:
        return graph.op("Add", self.value, self.bias)


class Products(Protocol):
    shares_tokens: bool
    """Whether graphs may use Unique, which runs on the CPU alone."""

    def dense(self, linear: nn.Linear) -> Dense:
        """The linear layer, with whatever this precision has learnt about its input."""

    def multiply(self, graph: GraphBuilder, x: str, *layers: Dense) -> list[Product]:
        """Apply layers that share the input x."""


class FloatProducts:
    shares_tokens = False

    def dense(self, linear: nn.Linear) -> Dense:
        return Dense(linear.weight.detach().T, linear.bias.detach())

    def multiply(self, graph: GraphBuilder, x: str, *layers: Dense) -> list[Product]:
        return [Product(graph.op("MatMul", x, layer.weight), layer.bias) for layer in layers]


# GELU never goes below -0.17, so its output needs few codes under zero.
_GELU_ZERO_POINT = 24
_CENTRED_ZERO_POINT = 128
_SMALLEST_SCALE = 1e-20


class Int8Products:
    """Scales each token by its own range, so that no row depends on another in its batch."""

    shares_tokens = True

    def __init__(self, samples: dict[nn.Module, Tensor]) -> None:
        self._samples = samples

    def dense(self, linear: nn.Linear) -> Dense:
        return Dense(linear.weight.detach().T, linear.bias.detach(), self._samples[linear])

    def multiply(self, graph: GraphBuilder, x: str, *layers: Dense) -> list[Product]:
        first = layers[0]
        if first.samples is not None and not first.follows_gelu:
            x, layers = _smooth(graph, x, first.samples, layers)
        zero_point = _GELU_ZERO_POINT if first.follows_gelu else _CENTRED_ZERO_POINT
        codes, token_scales = _quantize_tokens(graph, x, zero_point)
        products = []
        for layer in layers:
            weight, column_scales = quantize_weight(layer.weight)
            operands = (codes, weight, token_scales, column_scales, np.array(zero_point, np.uint8))
            products.append(Product(graph.op("MatMulIntegerToFloat", *operands), layer.bias))
        return products


def quantize_weight(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return int8 codes and a scale for each column.

    Without VNNI, x86 adds the products of two neighbouring rows in 16 bits, and saturates.
    Holding each such pair of codes to a sum of 128 rules that out (255 * 128 < 2**15), at
    less cost than 7-bit weights, so one bundle is right on every CPU.
    """
    pairs = nn.functional.pad(weight, (0, 0, 0, len(weight) % 2)).unflatten(0, (-1, 2))
    reach = torch.maximum(weight.abs().amax(0), pairs.sum(1).abs().amax(0))
    scales = (reach / 127).clamp(min=_SMALLEST_SCALE)
    return (weight / scales).round().to(torch.int8), scales


def _smooth(
    graph: GraphBuilder, x: str, samples: Tensor, layers: tuple[Dense, ...]
) -> tuple[str, tuple[Dense, ...]]:
    """Centre x and move half of each channel's spread into the weights, as SmoothQuant does.

    The product is unchanged, but a few large channels no longer set every token's scale.
    """
    centre = samples.mean(0)
    input_spread = _floored(samples.std(0))
    weights = torch.cat([layer.weight for layer in layers], dim=1)
    weight_spread = _floored(weights.square().mean(1).sqrt())
    factor = (input_spread / weight_spread).sqrt()
    smoothed = graph.op("Mul", graph.op("Sub", x, centre), 1 / factor)
    return smoothed, tuple(
        Dense(layer.weight * factor[:, None], layer.bias + centre @ layer.weight)
        for layer in layers
    )


def _floored(spread: Tensor) -> Tensor:
    # A channel that was quiet in the samples must not be amplified without bound.
    return spread.clamp(min=max(0.1 * float(spread.median()), _SMALLEST_SCALE))


def _quantize_tokens(graph: GraphBuilder, x: str, zero_point: int) -> tuple[str, str]:
    above = graph.op("Mul", graph.op("ReduceMax", x, [-1]), 1 / (255 - zero_point))
    below = graph.op("Mul", graph.op("ReduceMin", x, [-1]), -1 / zero_point)
    scales = graph.op("Max", above, below, _SMALLEST_SCALE)
    scaled = graph.op("Mul", x, graph.op("Reciprocal", scales))
    return graph.op("QuantizeLinear", scaled, 1.0, np.array(zero_point, np.uint8)), scales
