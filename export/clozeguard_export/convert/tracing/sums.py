"""Makes a transformer's sums over tokens independent of padding, and of a row's place."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def add_in_order(model: onnx.ModelProto) -> None:
    """ReduceSum groups its terms by their addresses. The end of a CumSum does not."""
    graph = model.graph
    stored = {each.name: each for each in graph.initializer}
    types = {each.name: each.type.tensor_type for each in graph.value_info}
    nodes = []
    for node in graph.node:
        x, axes = (*node.input, "", "")[:2]
        is_sum = node.op_type == "ReduceSum" and x in types and axes in stored
        if is_sum and types[x].elem_type == TensorProto.FLOAT:
            [axis, *others] = numpy_helper.to_array(stored[axes]).tolist()
            # Only the number of tokens is not known.
            if not others and not types[x].shape.dim[axis].dim_value:
                nodes += _running_sum(graph, node, axis)
                continue
        nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)


def _running_sum(graph: onnx.GraphProto, node: onnx.NodeProto, axis: int) -> list[onnx.NodeProto]:
    keeps_axis = next((each.i for each in node.attribute if each.name == "keepdims"), 1)
    along, last, running = (f"{node.output[0]}.{part}" for part in ("axis", "last", "running"))
    graph.initializer.append(numpy_helper.from_array(np.array(axis), along))
    graph.initializer.append(numpy_helper.from_array(np.array([-1] if keeps_axis else -1), last))
    return [
        helper.make_node("CumSum", [node.input[0], along], [running], running),
        helper.make_node("Gather", [running, last], node.output, node.name, axis=axis),
    ]
