"""Matrix products with constant weights, in fp32 or int8. They are most of the run time."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Protocol

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor, nn

from clozeguard_export.convert.graphs.builder import GraphBuilder, Operand


class Storage(Enum):
    """How int8 codes are kept on disk. onnxruntime rearranges them once, as it loads."""

    AS_USED = auto()
    AS_TABLE = auto()
    """Transposed, so that they also serve as an embedding table."""
    AS_FLOATS = auto()
    """Not at all: another graph holds the transposed weight in fp32."""


@dataclass(frozen=True)
class Dense:
    """y = x @ weight + bias. `samples` holds typical values of x, where they were recorded."""

    weight: Tensor
    bias: Tensor
    samples: Tensor | None = None
    follows_gelu: bool = False
    storage: Storage = Storage.AS_USED
    width: int | None = None
    """Only so many outputs are computed, from the codes of the whole layer."""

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
    is_for_cpu: bool
    """Whether graphs never run on a GPU, and so may use Unique."""

    def dense(self, linear: nn.Linear) -> Dense:
        """The linear layer, with whatever this precision has learnt about its input."""

    def multiply(self, graph: GraphBuilder, x: str, *layers: Dense) -> list[Product]:
        """Apply layers that share the input x."""

    def look_up(self, graph: GraphBuilder, table: Tensor, ids: str) -> str:
        """Each token's embedding."""


class FloatProducts:
    is_for_cpu = False

    def dense(self, linear: nn.Linear) -> Dense:
        return Dense(linear.weight.detach().T, linear.bias.detach())

    def multiply(self, graph: GraphBuilder, x: str, *layers: Dense) -> list[Product]:
        return [
            Product(
                graph.op("MatMul", x, layer.weight[:, : layer.width]), layer.bias[: layer.width]
            )
            for layer in layers
        ]

    def look_up(self, graph: GraphBuilder, table: Tensor, ids: str) -> str:
        return graph.op("Gather", table, ids)


# GELU never goes below -0.17, so its output needs few codes under zero.
_GELU_ZERO_POINT, _GELU_LEAST = 24, -0.1701
_CENTRED_ZERO_POINT = 128
_SMALLEST_SCALE = 1e-20
# Of the sample tokens' largest values. A rare larger one is clipped.
_PEAK_QUANTILE, _HEADROOM = 0.999, 1.1


class Int8Products:
    """Scales each token by its own range, so that no row depends on another in its batch."""

    is_for_cpu = True

    def __init__(self, samples: dict[nn.Module, Tensor], edge: bool = False) -> None:
        """With `edge`, embeddings are rounded too, and all tokens share the samples' range.

        That is a little less exact, and spares the time of finding each token's own.
        """
        self._samples, self._is_for_edge = samples, edge

    def dense(self, linear: nn.Linear) -> Dense:
        return Dense(linear.weight.detach().T, linear.bias.detach(), self._samples[linear])

    def look_up(self, graph: GraphBuilder, table: Tensor, ids: str) -> str:
        """From the decoder's own codes where the two are tied, which spares the largest tensor."""
        for linear, samples in self._samples.items():
            if isinstance(linear, nn.Linear) and linear.weight is table:
                decoder = self.dense(linear)
                factor = _smoothing(samples, (decoder,))
                codes, scales = quantize_weight(decoder.weight * factor[:, None])
                return graph.op("Mul", _rows_of(graph, codes.T, scales, ids), 1 / factor)
        if not self._is_for_edge:
            return graph.op("Gather", table, ids)
        scales = (table.abs().amax(1) / 127).clamp(min=_SMALLEST_SCALE)
        return _rows_of(graph, (table / scales[:, None]).round().to(torch.int8), scales, ids)

    def multiply(self, graph: GraphBuilder, x: str, *layers: Dense) -> list[Product]:
        first, samples = layers[0], layers[0].samples
        if samples is not None and not first.follows_gelu:
            x, samples, layers = _smooth(graph, x, samples, layers)
        zero_point = _GELU_ZERO_POINT if first.follows_gelu else _CENTRED_ZERO_POINT
        quantized: tuple[str, Operand]
        if self._is_for_edge and samples is not None:
            quantized = _quantize_alike(graph, x, samples, zero_point)
        else:
            quantized = _quantize_tokens(graph, x, zero_point)
        codes, reaches = quantized
        products = []
        for layer in layers:
            weight, scales = _stored_weight(graph, layer)
            steps, bias = scales[: layer.width] / (255 - zero_point), layer.bias[: layer.width]
            operands = (codes, weight, reaches, steps, np.array(zero_point, np.uint8))
            products.append(Product(graph.op("MatMulIntegerToFloat", *operands), bias))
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


def _rows_of(graph: GraphBuilder, codes: Tensor, scales: Tensor, ids: str) -> str:
    rows = graph.op("Cast", graph.op("Gather", codes, ids), to=TensorProto.FLOAT)
    return graph.op("Mul", rows, graph.op("Gather", scales[:, None], ids))


def _stored_weight(graph: GraphBuilder, layer: Dense) -> tuple[Operand, Tensor]:
    codes, scales = quantize_weight(layer.weight)
    if layer.storage is Storage.AS_USED:
        return codes, scales
    if layer.storage is Storage.AS_TABLE:
        table = graph.op("Slice", codes.T, [0], [layer.width]) if layer.width else codes.T
        return graph.op("Transpose", table), scales
    zeros = np.zeros(len(scales), np.int8)
    transposed = graph.op("QuantizeLinear", layer.weight.T, scales, zeros, axis=0)
    return graph.op("Transpose", transposed), scales


def _smooth(
    graph: GraphBuilder, x: str, samples: Tensor, layers: tuple[Dense, ...]
) -> tuple[str, Tensor, tuple[Dense, ...]]:
    """Centre x and move half of each channel's spread into the weights, as SmoothQuant does.

    The product is unchanged, but a few large channels no longer set every token's scale.
    """
    centre, factor = samples.mean(0), _smoothing(samples, layers)
    # A channel that no weight reads must not set the scale.
    is_read = torch.cat([layer.weight for layer in layers], dim=1).any(1)
    smoothed = graph.op("Mul", graph.op("Sub", x, centre), is_read / factor)
    return (
        smoothed,
        (samples - centre) * is_read / factor,
        tuple(
            replace(
                layer,
                weight=layer.weight * factor[:, None],
                bias=layer.bias + centre @ layer.weight,
            )
            for layer in layers
        ),
    )


def _smoothing(samples: Tensor, layers: tuple[Dense, ...]) -> Tensor:
    weights = torch.cat([layer.weight for layer in layers], dim=1)
    return (_floored(samples.std(0)) / _floored(weights.square().mean(1).sqrt())).sqrt()


def _floored(spread: Tensor) -> Tensor:
    # A channel that was quiet in the samples must not be amplified without bound.
    return spread.clamp(min=max(0.1 * float(spread.median()), _SMALLEST_SCALE))


def _quantize_alike(
    graph: GraphBuilder, x: str, samples: Tensor, zero_point: int
) -> tuple[str, float]:
    """Return the codes, and the value that the top code stands for."""
    steps, peaks = 255 - zero_point, samples.abs().amax(1)
    least = -_GELU_LEAST / zero_point * steps if zero_point == _GELU_ZERO_POINT else _SMALLEST_SCALE
    reach = max(_HEADROOM * float(peaks.quantile(_PEAK_QUANTILE)), least)
    return graph.op("QuantizeLinear", x, reach / steps, np.array(zero_point, np.uint8)), reach


def _quantize_tokens(graph: GraphBuilder, x: str, zero_point: int) -> tuple[str, str]:
    """Return the codes, and for each token the value that the top code stands for."""
    steps = 255 - zero_point
    if zero_point == _GELU_ZERO_POINT:
        least_reach = -_GELU_LEAST / zero_point * steps
        reaches = graph.op("Clip", graph.op("ReduceMax", x, [-1]), least_reach)
    else:
        reaches = graph.op("Add", graph.op("ReduceMax", graph.op("Abs", x), [-1]), _SMALLEST_SCALE)
    scaled = graph.op("Div", x, reaches)
    return graph.op("QuantizeLinear", scaled, 1 / steps, np.array(zero_point, np.uint8)), reaches
