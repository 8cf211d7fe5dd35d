"""A recurrent cell over a sequence as an ONNX Scan, forwards and backwards.

The tracer would unroll the loop at one length. So it sees a marker, one step is traced apart, and
the marker then becomes a Scan over that step.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import onnx
import torch
from onnx import helper
from torch import Tensor

from clozeguard_export.convert.tracing.tracer import trace

MARKER_DOMAIN = "clozeguard"

_SAMPLE_ROWS = 3


@dataclass(frozen=True)
class Loop:
    number: int
    cell: Callable[[Tensor, Tensor], Tensor]
    """From the state and one token's input to the next state."""
    state_size: int
    input_size: int

    def __call__(self, first_state: Tensor, inputs: Tensor, is_token: Tensor) -> Tensor:
        """The state after each token. Tokens are the first axis."""
        states: Tensor = _Scan.apply(self, first_state, inputs, is_token)  # type: ignore[no-untyped-call]
        return states

    def body(self, direction: str) -> onnx.GraphProto:
        sizes = {"state": self.state_size, "x": self.input_size, "is_token": 1}
        step: Callable[..., dict[str, Tensor]] = self._forward
        if direction == "Backward":
            sizes = {"from_later": self.state_size, "from_output": self.state_size, **sizes}
            step = self._backward
        sample = {name: torch.ones(_SAMPLE_ROWS, size) for name, size in sizes.items()}
        graph = trace("a recurrent layer", step, sample, 1, ["carried", "emitted"]).graph
        del graph.value_info[:]
        for node in graph.node:
            del node.metadata_props[:]
        for value in (*graph.input, *graph.output):
            value.type.tensor_type.ClearField("shape")
        return graph

    def _forward(self, state: Tensor, x: Tensor, is_token: Tensor) -> dict[str, Tensor]:
        after = is_token * self.cell(state, x) + (1 - is_token) * state
        return {"carried": after, "emitted": after.clone()}

    @torch.enable_grad()
    def _backward(
        self, from_later: Tensor, from_output: Tensor, state: Tensor, x: Tensor, is_token: Tensor
    ) -> dict[str, Tensor]:
        inputs = [state.detach().requires_grad_(), x.detach().requires_grad_()]
        after = self._forward(inputs[0], inputs[1], is_token)["carried"]
        to_state, to_x = torch.autograd.grad(after, inputs, from_later + from_output)
        return {"carried": to_state, "emitted": to_x}


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, loop: Loop, first: Tensor, inputs: Tensor, is_token: Tensor) -> Tensor:
        _, states = _marker(loop, "Forward", loop.state_size, first, inputs, is_token)
        ctx.loop = loop
        ctx.save_for_backward(first, states, inputs, is_token)
        return states

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        first, states, inputs, is_token = ctx.saved_tensors
        before = torch.cat([first[None], states[:-1]])
        last_first = (each.flip(0) for each in (gradients[0], before, inputs, is_token))
        to_first, to_inputs = _marker(
            ctx.loop, "Backward", ctx.loop.input_size, torch.zeros_like(first), *last_first
        )
        return None, to_first, to_inputs.flip(0), None


def _marker(
    loop: Loop, direction: str, emitted_size: int, carried: Tensor, *scanned: Tensor
) -> tuple[Tensor, Tensor]:
    last, emitted = torch.onnx.ops.symbolic_multi_out(
        f"{MARKER_DOMAIN}::{direction}",
        [carried, *scanned],
        {"loop": loop.number},
        dtypes=[torch.float32] * 2,
        shapes=[carried.shape, (*scanned[0].shape[:2], emitted_size)],
        version=1,
    )
    return last, emitted


def replace_markers(model: onnx.ModelProto, loops: list[Loop]) -> None:
    for node in model.graph.node:
        if node.domain == MARKER_DOMAIN:
            body = loops[node.attribute[0].i].body(node.op_type)
            scan = helper.make_node(
                "Scan",
                node.input,
                node.output,
                node.name,
                body=onnx.compose.add_prefix_graph(body, f"{node.name}."),
                num_scan_inputs=len(node.input) - 1,
            )
            node.CopyFrom(scan)
