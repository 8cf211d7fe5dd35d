"""A small writer of ONNX graphs whose large tensors share one weights file."""

import hashlib
import math
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from clozeguard.runtime.session import SHAPE_NODE_PREFIX

Array = NDArray[Any]
Operand = str | Array | torch.Tensor | float | list[int]

_OPSET = 18
_IR_VERSION = 9
_RUNTIME_DOMAIN = "com.microsoft"
_RUNTIME_OPERATORS = {"BiasGelu", "FastGelu", "MatMulIntegerToFloat", "MultiHeadAttention"}
_FUSED_OPERATORS = _RUNTIME_OPERATORS | {"LayerNormalization"}
# Page-aligned tensors are mapped, not read, so unused embedding rows cost no memory.
_ALIGNMENT = 4096
_INLINE_BYTES = 16384


class WeightsFile:
    """Stores each distinct tensor once, however many graphs use it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offsets: dict[str, int] = {}
        path.write_bytes(b"")

    def tensor(self, name: str, array: Array) -> TensorProto:
        if array.nbytes <= _INLINE_BYTES:
            return numpy_helper.from_array(array, name)
        if name not in self._offsets:
            with self.path.open("ab") as file:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                self._offsets[name] = file.tell()
                file.write(array.data)
        tensor = TensorProto(
            name=name,
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=TensorProto.EXTERNAL,
        )
        place = {"location": self.path.name, "offset": self._offsets[name], "length": array.nbytes}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        return tensor


class GraphBuilder:
    """Collects nodes. An operand is the name of a value, or a constant."""

    def __init__(self, weights: WeightsFile | None, half: bool = False) -> None:
        """With `half`, every float is fp16 but for the graph's outputs."""
        self._half = half
        self._weights = weights
        self._nodes: list[onnx.NodeProto] = []
        self._numbers = count()
        self._constants: dict[str, TensorProto] = {}
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, element_type: int, shape: list[str | int]) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def output(self, name: str, value: str, element_type: int, shape: list[str | int]) -> None:
        if self._half and element_type == TensorProto.FLOAT:
            value = self.op("Cast", value, to=element_type)
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, element_type, shape))

    def op(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        return self.op_with_outputs(operator, [True], *operands, **attributes)[0]

    def shape_op(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        """Add a node that only works out a shape, named so that the engine can tell."""
        output = self.op(operator, *operands, **attributes)
        self._nodes[-1].name = SHAPE_NODE_PREFIX + self._nodes[-1].name
        return output

    def op_with_outputs(
        self, operator: str, wanted: list[bool], *operands: Operand, **attributes: Any
    ) -> list[str]:
        """Add a node and return those of its outputs that are wanted."""
        name = f"{operator}_{next(self._numbers)}"
        outputs = [f"{name}.{index}" if want else "" for index, want in enumerate(wanted)]
        inputs = [self._name(operand) for operand in operands]
        domain = _RUNTIME_DOMAIN if operator in _RUNTIME_OPERATORS else None
        self._nodes.append(
            helper.make_node(operator, inputs, outputs, name, domain=domain, **attributes)
        )
        return [output for output in outputs if output]

    def either(self, condition: str, then: Callable[[], str], otherwise: str) -> str:
        """A float. The nodes that `then` adds are run only if the condition holds."""
        branches, outer = {}, self._nodes
        for name in ("then_branch", "else_branch"):
            self._nodes = []
            result = self.op("Identity", then() if name == "then_branch" else otherwise)
            output = helper.make_tensor_value_info(result, TensorProto.FLOAT, None)
            branches[name] = helper.make_graph(self._nodes, result, [], [output])
        self._nodes = outer
        return self.op("If", condition, **branches)

    def adopt(self, node: onnx.NodeProto) -> None:
        """Add a node that another tool wrote."""
        self._nodes.append(node)

    def replace_nodes_of(self, model: onnx.ModelProto) -> None:
        del model.graph.node[:]
        model.graph.node.extend(self._nodes)
        model.graph.initializer.extend(self._constants.values())
        model.opset_import.append(helper.make_opsetid(_RUNTIME_DOMAIN, 1))

    def save(self, path: Path) -> None:
        graph = helper.make_graph(
            self._nodes, path.stem, self._inputs, self._outputs, list(self._constants.values())
        )
        opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid(_RUNTIME_DOMAIN, 1)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="clozeguard"
        )
        path.write_bytes(model.SerializeToString())

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        if isinstance(operand, torch.Tensor):
            operand = operand.detach().numpy()
        dtype = np.float32 if isinstance(operand, float) else None
        array = np.asarray(operand, dtype=dtype, order="C")
        if self._half and array.dtype == np.float32:
            array = array.astype(np.float16)
        name = constant_name(array)
        if name not in self._constants:
            self._constants[name] = (
                self._weights.tensor(name, array)
                if self._weights
                else numpy_helper.from_array(array, name)
            )
        return name


def constant_name(array: Array) -> str:
    digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
    digest.update(array.data)
    return digest.hexdigest()[:24]


def count_fused(path: Path) -> dict[str, int]:
    """Count the fused operators in a saved graph."""
    graph = onnx.load(path, load_external_data=False).graph
    inner = (each for node in graph.node for part in node.attribute for each in part.g.node)
    fused = [node.op_type for node in (*graph.node, *inner) if node.op_type in _FUSED_OPERATORS]
    return {operator: fused.count(operator) for operator in sorted(set(fused))}


def count_weights(path: Path) -> int:
    """In bytes."""
    tensors = onnx.load(path, load_external_data=False).graph.initializer
    sizes = (helper.tensor_dtype_to_np_dtype(each.data_type).itemsize for each in tensors)
    return sum(size * math.prod(each.dims) for size, each in zip(sizes, tensors, strict=True))
