"""Equal forms of the operations that would tie a trace to one length."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence
from torch.overrides import TorchFunctionMode
from transformers.models.deberta import modeling_deberta

from clozeguard_export.convert.tracing.loops import Loop

_CELLS: dict[str, Callable[..., Any]] = {
    "GRU": torch.gru_cell,
    "RNN_TANH": torch.rnn_tanh_cell,
    "RNN_RELU": torch.rnn_relu_cell,
}


class _FunctionSubstitutes(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        substitute = _SUBSTITUTES.get(getattr(func, "__name__", ""))
        result = substitute(*args, **kwargs or {}) if substitute else None
        return func(*args, **kwargs or {}) if result is None else result


@contextmanager
def substituted(model: nn.Module) -> Iterator[list[Loop]]:
    """Yield the list that gathers the model's recurrent loops as they are traced."""
    loops: list[Loop] = []
    with ExitStack() as patches:
        for part in model.modules():
            if isinstance(part, nn.RNNBase):
                patches.enter_context(patch.object(part, "forward", partial(_recur, loops, part)))
        if isinstance(model, modeling_deberta.DebertaPreTrainedModel):
            # It cuts its table of positions to the length, and the whole table does as well.
            span = patch.object(
                modeling_deberta, "compute_attention_span", lambda *sizes: sizes[-1]
            )
            patches.enter_context(span)
        with _FunctionSubstitutes():
            yield loops


def _recur(loops: list[Loop], rnn: nn.RNNBase, input: Any, hx: Any = None) -> tuple[Any, Any]:
    packed = input if isinstance(input, PackedSequence) else None
    if packed:
        x, is_token = packed.data, packed.batch_sizes
    else:
        x = input.transpose(0, 1) if rnn.batch_first else input
        is_token = torch.ones_like(x[..., :1])
    if rnn.proj_size:
        raise NotImplementedError("nn.LSTM with proj_size is not supported.")
    output_size, directions = rnn.hidden_size, 1 + rnn.bidirectional
    # An LSTM's cell state travels behind its output.
    state_size = output_size * (2 if rnn.mode == "LSTM" else 1)
    if hx is None:
        first = x.new_zeros(rnn.num_layers * directions, x.shape[1], state_size)
    else:
        first = torch.cat(hx, -1) if rnn.mode == "LSTM" else hx
        if packed and packed.sorted_indices is not None:
            first = first.index_select(1, packed.sorted_indices)

    last = []
    for depth in range(rnn.num_layers):
        outputs = []
        for direction in range(directions):
            index = depth * directions + direction
            cell = partial(_step, rnn, rnn.all_weights[index])
            loops.append(Loop(len(loops), cell, state_size, int(x.shape[-1])))
            turn = partial(torch.flip, dims=[0]) if direction else torch.clone
            states = loops[-1](first[index], turn(x), turn(is_token))
            last.append(states[-1])
            outputs.append(turn(states)[..., :output_size] * is_token)
        x = torch.cat(outputs, -1)

    final = torch.stack(last)
    if packed and packed.unsorted_indices is not None:
        final = final.index_select(1, packed.unsorted_indices)
    hidden = final.chunk(2, -1) if rnn.mode == "LSTM" else final
    if packed:
        return packed._replace(data=x), hidden
    return x.transpose(0, 1) if rnn.batch_first else x, hidden


def _step(rnn: nn.RNNBase, weights: Sequence[Tensor], state: Tensor, x: Tensor) -> Tensor:
    if rnn.mode != "LSTM":
        after: Tensor = _CELLS[rnn.mode](x, state, *weights)
        return after
    return torch.cat(torch.lstm_cell(x, state.chunk(2, -1), *weights), -1)


def _pack(x: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
    """Nothing is packed. The place of the batch sizes holds a mask."""
    x = x.transpose(0, 1) if batch_first else x
    return x, (torch.arange(x.shape[0])[:, None] < lengths)[..., None].float()


def _unpack(x: Tensor, is_token: Tensor, batch_first: bool, filler: float, _tokens: int) -> Any:
    x = torch.where(is_token > 0, x, filler)
    return x.transpose(0, 1) if batch_first else x, is_token.sum((0, 2)).long()


def _largest(x: Tensor) -> Tensor:
    # By index: where values tie, pooling gives all the gradient to the first.
    return x.gather(-1, x.argmax(-1, keepdim=True))


def _spans_the_text(kernel_size: Any) -> bool:
    return isinstance(kernel_size, torch.SymInt)


# Each gives None where the original will do.
_SUBSTITUTES: dict[str, Callable[..., Any]] = {
    "_pack_padded_sequence": _pack,
    "_pad_packed_sequence": _unpack,
    "max_pool1d": lambda x, kernel_size, *_, **__: (
        _largest(x) if _spans_the_text(kernel_size) and kernel_size == x.shape[-1] else None
    ),
    "avg_pool1d": lambda x, kernel_size, *_, **__: (
        x.mean(-1, True) if _spans_the_text(kernel_size) and kernel_size == x.shape[-1] else None
    ),
    "adaptive_max_pool1d": lambda x, output_size, *_, **__: (
        _largest(x) if output_size == 1 else None
    ),
}
