"""Puts int8 products into a traced graph, in place of those with constant weights."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from clozeguard.runtime.session import CPU_PROVIDER, open_session
from clozeguard_export.convert.graphs.builder import GraphBuilder, WeightsFile
from clozeguard_export.convert.graphs.foreign import nodes_behind, save_part, values_from_tokens
from clozeguard_export.convert.graphs.products import Dense, Int8Products

# A few channels reach thousands where the rest stay small. They are multiplied apart, in fp32.
_LOUD_CHANNELS, _LOUD_FROM = 32, 20
# Relative, on the texts that set the scales. It leaves room under the parity check's limit.
_MOST_ERROR = 0.07
_MOST_IN_A_LAYER = 8

Rows = Sequence[Sequence[int]]


class _Product(NamedTuple):
    output: str
    weight: Tensor
    bias: Tensor


def quantised(model: onnx.ModelProto, rows: Rows, edge: bool = False) -> onnx.ModelProto | None:
    """The part of it that gives `logits`. None if int8 changes those too much on these rows."""
    nodes = nodes_behind(model, ["logits"])
    by_input: dict[str, list[_Product]] = defaultdict(list)
    for x, product in _products(model, nodes):
        by_input[x].append(product)
    samples = _values(model, ["logits", *by_input], rows)
    # The head sees one row a text, so it costs nothing, and its errors would count the most.
    inputs = [x for x in by_input if len(samples[x]) > len(rows)]
    period = _period([[each.weight.shape for each in by_input[x]] for x in inputs])
    # A layer's first product feeds attention, which magnifies errors most. It is the first to go.
    for left_out in range(period):
        chosen = {x: by_input[x] for at, x in enumerate(inputs) if at % period >= left_out}
        rough = _with_int8(model, nodes, chosen, samples, edge)
        error = (_values(rough, ["logits"], rows)["logits"] - samples["logits"]).norm()
        if error <= _MOST_ERROR * samples["logits"].norm():
            return rough
    return None


def _period(shapes: Sequence[object]) -> int:
    """How many of them one layer has."""
    steps = range(1, min(len(shapes), _MOST_IN_A_LAYER) + 1)
    return next((step for step in steps if shapes[step:] == shapes[:-step]), min(len(shapes), 1))


def _with_int8(
    model: onnx.ModelProto,
    nodes: Sequence[onnx.NodeProto],
    by_input: Mapping[str, Sequence[_Product]],
    samples: Mapping[str, Tensor],
    rounds_tables: bool,
) -> onnx.ModelProto:
    tables = {each.name: each for each in model.graph.initializer if len(each.dims) == 2}
    sources = {each.output: x for x, own in by_input.items() for each in own}
    graph, waiting = GraphBuilder(None), dict(by_input)
    for node in nodes:
        is_look_up = node.op_type == "Gather" and not any(each.i for each in node.attribute)
        table = tables.get(node.input[0]) if rounds_tables and is_look_up else None
        if table is not None and table.data_type == onnx.TensorProto.FLOAT:
            rows = torch.tensor(numpy_helper.to_array(table))
            value = Int8Products({}, rounds_tables).look_up(graph, rows, node.input[1])
            graph.adopt(helper.make_node("Identity", [value], node.output))
        elif (x := sources.get(node.output[0])) is None:
            graph.adopt(node)
        elif x in waiting:
            _multiply(graph, x, samples[x], waiting.pop(x))
    rough = onnx.ModelProto()
    rough.CopyFrom(model)
    graph.replace_nodes_of(rough)
    return rough


def _multiply(graph: GraphBuilder, x: str, samples: Tensor, products: Sequence[_Product]) -> None:
    peaks = samples.abs().amax(0)
    loudest = peaks.argsort(descending=True, stable=True)[:_LOUD_CHANNELS]
    loud = loudest[peaks[loudest] > _LOUD_FROM * peaks.median()]
    layers = (Dense(each.weight.index_fill(0, loud, 0), each.bias, samples) for each in products)
    picked = graph.op("Gather", x, loud, axis=-1) if len(loud) else None
    for product, rounded in zip(
        products, Int8Products({}).multiply(graph, x, *layers), strict=True
    ):
        value = rounded.with_bias(graph)
        if picked:
            value = graph.op("Add", value, graph.op("MatMul", picked, product.weight[loud]))
        graph.adopt(helper.make_node("Identity", [value], [product.output]))


def _products(
    model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto]
) -> Iterator[tuple[str, _Product]]:
    """Each with the name of the value that it multiplies."""
    stored = {each.name: each for each in model.graph.initializer}
    makers = {node.output[0]: node for node in nodes}
    from_tokens = values_from_tokens(model.graph)

    def constant(name: str) -> Tensor | None:
        if name in stored:
            return torch.tensor(numpy_helper.to_array(stored[name]))
        is_transposed = name in makers and makers[name].op_type == "Transpose"
        inner = constant(makers[name].input[0]) if is_transposed else None
        return inner.T if inner is not None and inner.ndim == 2 else None

    for node in nodes:
        if node.op_type not in ("Gemm", "MatMul") or node.input[0] not in from_tokens:
            continue
        settings = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        weight, *bias = map(constant, node.input[1:])
        is_scaled = settings.get("alpha", 1) != 1 or settings.get("beta", 1) != 1
        if (
            weight is None
            or weight.ndim != 2
            or None in bias
            or is_scaled
            or settings.get("transA")
        ):
            continue
        weight = weight.T if settings.get("transB") else weight
        own = bias[0] if bias else None
        yield (
            node.input[0],
            _Product(node.output[0], weight, torch.zeros(weight.shape[1]) if own is None else own),
        )


def _values(model: onnx.ModelProto, names: Sequence[str], rows: Rows) -> dict[str, Tensor]:
    """With a row for each token, or for each text."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "graph.onnx")
        save_part(model, dict.fromkeys(names), WeightsFile(Path(folder, "weights")), path)
        session = open_session(path, None, CPU_PROVIDER, {})
        outputs = []
        for row in rows:
            ids = np.array([row])
            given = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
            outputs.append(
                session.run(names, {x.name: given[x.name] for x in session.get_inputs()})
            )
    return {
        name: torch.tensor(np.concatenate([each.reshape(-1, each.shape[-1]) for each in values]))
        for name, values in zip(names, zip(*outputs, strict=True), strict=True)
    }
