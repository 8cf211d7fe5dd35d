"""A classifier in PyTorch, behind one way of calling it."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from torch import Tensor, nn

from clozeguard.bundle.manifest import VictimSpec
from clozeguard.errors import ExportError
from clozeguard_export.convert.routes.route import Expected
from clozeguard_export.convert.sources.heads import flip_objective


class Encoded(NamedTuple):
    ids: list[int]
    segments: list[int] | None = None


class Outputs(NamedTuple):
    logits: Tensor
    importance: Tensor
    hidden_states: Sequence[Tensor]
    """What enters each layer and leaves the last, for a model from transformers."""


@dataclass(frozen=True)
class TorchClassifier:
    model: nn.Module
    embeddings: list[nn.Module]
    """The tables that the token ids are looked up in."""
    tokenizer: Tokenizer
    encode: Callable[[str, str | None], Encoded]
    """By the user's own tokenizer, cut to the classifier's window."""
    spec: VictimSpec

    def expect(self, text: str, second: str | None = None) -> Expected:
        inputs = self._inputs(text, second)
        try:
            outputs = self.run(*inputs)
        except (RuntimeError, IndexError, TypeError, ValueError) as error:
            if isinstance(error, ExportError):
                raise
            raise ExportError(
                f"{self.spec.source.name} fails in PyTorch on {inputs[0].numel()} tokens: {error}. "
                "If it needs more or fewer, give min_tokens or max_tokens."
            ) from error
        return Expected(outputs.logits[0].detach().numpy(), outputs.importance[0].numpy())

    @torch.no_grad()
    def logits(self, text: str, second: str | None = None) -> NDArray[np.float32]:
        ids, mask, *segments = self._inputs(text, second)
        output = self.model(ids, **self._keywords(mask, segments[0] if segments else None))
        return self._logits(output, ids)[0].numpy()

    def _inputs(self, text: str, second: str | None) -> list[Tensor]:
        ids, segments = self.encode(text, second)
        filler = [self.spec.padding_id] * (self.spec.min_tokens - len(ids))
        mask = [1] * len(ids) + [0] * len(filler)
        rows = [ids + filler, mask, *[segments] * self.spec.takes_segments]
        return [torch.tensor([row]) for row in rows]

    @torch.enable_grad()
    def run(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> Outputs:
        embedded: list[Tensor] = []

        def keep(_module: object, _inputs: object, output: Tensor) -> Tensor:
            embedded.append(output.detach().requires_grad_())
            # A copy, which the model may change in place.
            return embedded[-1].clone()

        with ExitStack() as hooks:
            for embedding in self.embeddings:
                hooks.enter_context(embedding.register_forward_hook(keep))
            output = self.model(input_ids, **self._keywords(attention_mask, token_type_ids))
        logits = self._logits(output, input_ids)
        if not embedded or not logits.requires_grad:
            raise ExportError(f"No gradient reaches the embeddings of {self.spec.source.name}.")
        gradients = torch.autograd.grad(flip_objective(self.spec, logits).sum(), embedded)
        squares = [self._by_token(each.square().sum(-1), input_ids) for each in gradients]
        hidden_states = getattr(output, "hidden_states", None) or ()
        return Outputs(logits, torch.stack(squares).sum(0).sqrt(), hidden_states)

    def _keywords(self, attention_mask: Tensor, segments: Tensor | None) -> dict[str, Any]:
        taken = inspect.signature(self.model.forward).parameters
        offered = {"attention_mask": attention_mask, "lengths": attention_mask.sum(1)}
        if segments is not None:
            offered["token_type_ids"] = segments
        return {name: value for name, value in offered.items() if name in taken}

    def _logits(self, output: Any, input_ids: Tensor) -> Tensor:
        logits, name = getattr(output, "logits", output), self.spec.source.name
        if not isinstance(logits, Tensor):
            raise ExportError(f"{name} returns a {type(logits).__name__}, not a tensor of logits.")
        logits = logits.reshape(input_ids.shape[0], -1)
        if logits.shape[1] != len(self.spec.labels):
            raise ExportError(
                f"{name} gives {logits.shape[1]} logits for a text, "
                f"but has {len(self.spec.labels)} labels."
            )
        return logits

    def _by_token(self, values: Tensor, input_ids: Tensor) -> Tensor:
        # Recurrent models often put the tokens first.
        for arranged in (values, values.transpose(0, -1)):
            if arranged.shape == input_ids.shape:
                return arranged
        raise ExportError(f"{self.spec.source.name} does not embed each of its tokens once.")
