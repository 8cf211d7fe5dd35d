"""Fits a graph that another tool wrote into a bundle."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import onnx
from onnx import TensorProto, helper, numpy_helper

from clozeguard.runtime.session import SHAPE_NODE_PREFIX
from clozeguard_export.convert.graphs.builder import WeightsFile, constant_name

Dimensions = list[str | int] | None


def save_part(
    model: onnx.ModelProto, outputs: Mapping[str, Dimensions], weights: WeightsFile, path: Path
) -> None:
    """Save only what `outputs` need, with the axes named as the engine knows them."""
    nodes = nodes_behind(model, outputs)
    needed = {name for node in nodes for name in _values_read(node)}
    inputs = [
        helper.make_tensor_value_info(
            each.name, each.type.tensor_type.elem_type, ["rows", "tokens"]
        )
        for each in model.graph.input
        if each.name in needed or each.name == "input_ids"
    ]
    constants = []
    for tensor in model.graph.initializer:
        if tensor.name in needed:
            array = numpy_helper.to_array(tensor)
            constants.append(weights.tensor(constant_name(array), array))
            constants[-1].name = tensor.name
    results = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in outputs.items()
    ]
    graph = helper.make_graph(nodes, path.stem, inputs, results, constants)
    _name_shape_nodes(graph)
    part = helper.make_model(
        graph,
        opset_imports=model.opset_import,
        ir_version=model.ir_version,
        functions=model.functions,
    )
    path.write_bytes(part.SerializeToString())


def nodes_behind(model: onnx.ModelProto, outputs: Iterable[str]) -> list[onnx.NodeProto]:
    needed, nodes = set(outputs), []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output):
            nodes.append(node)
            needed.update(_values_read(node))
    return nodes[::-1]


def values_from_tokens(graph: onnx.GraphProto) -> set[str]:
    """Those that depend on more of the inputs than their shape."""
    found = {each.name for each in graph.input}
    for node in graph.node:
        if node.op_type != "Shape" and found.intersection(_values_read(node)):
            found.update(node.output)
    return found


def _values_read(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _values_read(inner)


def _name_shape_nodes(graph: onnx.GraphProto) -> None:
    """Those that see no token belong on the CPU, and are not reported for being there."""
    from_tokens = values_from_tokens(graph)
    for node in graph.node:
        # The tracer notes the paths and lines of the user's source.
        del node.metadata_props[:]
        if node.name and from_tokens.isdisjoint(node.output):
            node.name = SHAPE_NODE_PREFIX + node.name
