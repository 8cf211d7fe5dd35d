"""Traces a function that calls autograd, which torch.onnx.export cannot do by itself."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import onnx
import torch
from torch import Tensor
from torch._decomp import core_aten_decompositions
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel

from clozeguard.errors import ExportError
from clozeguard_export.convert.tracing.simplifier import simplify

OPSET = 18
_AXES = ("number of texts", "number of tokens")
_LONGEST_CAUSE = 400


def trace(
    name: str,
    function: Callable[..., Mapping[str, Tensor]],
    sample: Mapping[str, Tensor],
    free_axes: int,
    output_names: Sequence[str],
) -> onnx.ModelProto:
    """The first `free_axes` of every input may have any size."""

    def flat(*tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(function(*tensors).values())

    decompositions = {
        **core_aten_decompositions(),
        torch.ops.aten.convolution_backward.default: _convolution_backward,
    }
    tensors = tuple(sample.values())
    try:
        with _quiet(), sdpa_kernel(SDPBackend.MATH):
            operators = make_fx(flat, decompositions, "symbolic", _allow_non_fake_inputs=True)(
                *tensors
            )
            _check_axes_are_free(name, operators, free_axes)
            free = dict.fromkeys(range(free_axes), torch.export.Dim.DYNAMIC)
            program = torch.onnx.export(
                operators.eval(),
                tensors,
                input_names=list(sample),
                output_names=list(output_names),
                dynamic_shapes=[free] * len(tensors),
                opset_version=OPSET,
                optimize=False,
                verbose=False,
            )
            assert program is not None
            simplify(program.model)
    except ExportError:
        raise
    except Exception as error:  # Each layer of the tracer raises errors of its own.
        raise ExportError(f"Cannot trace {name}: {_root_cause(error)}") from error
    return program.model_proto


def _check_axes_are_free(name: str, operators: torch.fx.GraphModule, free_axes: int) -> None:
    sizes = next(iter(operators.graph.nodes)).meta["val"].shape
    for size, meaning in zip(sizes[:free_axes], _AXES, strict=False):
        if isinstance(size, int) or size.node.expr.is_number:
            raise ExportError(
                f"Cannot trace {name}: its code works for one {meaning} at a time, as a Python "
                "loop or len() does. Use tensor operations, nn.LSTM or nn.GRU. For one fixed "
                "length, give equal min_tokens and max_tokens."
            )


def _convolution_backward(gradient: Tensor, x: Tensor, weight: Tensor, *settings: Any) -> Any:
    """ONNX has no such operator. Only the input's gradient is ever wanted."""
    _bias_sizes, stride, padding, dilation, transposed, _, groups, _wanted = settings
    if transposed or set(stride) != {1}:
        return NotImplemented
    no_padding = [0] * len(stride)
    arguments = (stride, padding, dilation, True, no_padding, groups)
    return torch.convolution(gradient, weight, None, *arguments), None, None


def _root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    cause = str(error).strip().partition("\n")[0][:_LONGEST_CAUSE]
    if "DataDependent" in type(error).__name__:
        return f"its Python code depends on the values in a tensor. {cause}"
    return cause


@contextmanager
def _quiet() -> Iterator[None]:
    """The tracer logs pages about itself, and its error says what the user needs."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)
