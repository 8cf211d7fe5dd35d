"""Reads a file of joblib's. Each class and function that it names is replaced by an inert record.

So nothing that it names runs, and numpy never sees its state: a pickle can make an array whose
items are pointers of its own choosing.
"""

import io
import math
import pickle
import re
from collections import OrderedDict
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

_PLAIN_DTYPE = re.compile(r"[biufU]\d+")


class Inert:
    """Its class has the name that the pickle gave. Its state becomes its attributes."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: object) -> None:
        self.arguments = arguments

    def __setstate__(self, state: object) -> None:
        vars(self).update(state if isinstance(state, dict) else {"state": state})


def load(file: BinaryIO) -> Any:
    class ArrayWrapper(Inert):
        def __setstate__(self, state: Any) -> None:
            """joblib writes an array's content just after its description."""
            self.state = _read_array(file, state)

    # Python's own, since the one in C reads ahead.
    class Unpickler(pickle._Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            known = {"NumpyArrayWrapper": ArrayWrapper, "OrderedDict": OrderedDict}
            return known.get(name) or type(name, (Inert,), {})

    return Unpickler(file).load()


def array_of(value: Any) -> NDArray[Any]:
    """Of what was an array, a scalar or a tensor. It holds only numbers, or only strings."""
    match type(value).__name__:
        case "ArrayWrapper" | "_rebuild_parameter":
            return array_of(value.arguments[0] if value.state is None else value.state)
        case "_reconstruct":
            _, shape, dtype, is_fortran, content = value.state
            if isinstance(content, list):
                return np.array([array_of(each).item() for each in content])
            return _from_bytes(content, dtype, shape, "F" if is_fortran else "C")
        case "scalar":
            return _from_bytes(value.arguments[1], value.arguments[0], (), "C")
        case "_rebuild_tensor_v2":
            return _tensor(*value.arguments[:4])
        case "ndarray" if isinstance(value, np.ndarray):
            return value
        case "bool" | "int" | "float" | "str":
            return np.array(value)
    raise ValueError(f"it has a {type(value).__name__} where numbers should be")


def _read_array(file: BinaryIO, state: dict[str, Any]) -> Any:
    if state["dtype"].arguments[0].startswith("O"):
        return load(file)
    if state.get("numpy_array_alignment_bytes") is not None:
        file.read(file.read(1)[0])
    content = file.read(math.prod(state["shape"]) * _dtype(state["dtype"]).itemsize)
    return _from_bytes(content, state["dtype"], state["shape"], state["order"])


def _from_bytes(content: bytes, dtype: Inert, shape: tuple[int, ...], order: Any) -> NDArray[Any]:
    return np.frombuffer(content, _dtype(dtype)).reshape(shape, order=order)


def _dtype(dtype: Inert) -> np.dtype[Any]:
    if not _PLAIN_DTYPE.fullmatch(code := dtype.arguments[0]):
        raise ValueError(f"it has an array of {code[:20]!r}, which is neither numbers nor text")
    return np.dtype(f"{'>' if dtype.state[1] == '>' else '<'}{code}")


def _tensor(storage: Inert, offset: int, size: Any, stride: Any) -> NDArray[Any]:
    import torch

    stored = torch.load(io.BytesIO(storage.arguments[0]), "cpu", weights_only=True)
    # This checks the bounds.
    view = torch.empty(0, dtype=stored.dtype).set_(stored).as_strided(size, stride, offset)
    return view.float().numpy()
