"""Finds the route for a classifier."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from tokenizers import Tokenizer
from torch import nn

from clozeguard.bundle import Source, VictimSpec
from clozeguard.errors import ExportError, InputError
from clozeguard_export.routes.fused import FusedRoute
from clozeguard_export.routes.onnx_file import OnnxRoute, find_onnx_file
from clozeguard_export.routes.route import Route
from clozeguard_export.routes.traced import TracedRoute
from clozeguard_export.sources import pretrained as sources
from clozeguard_export.sources.architectures import can_fuse
from clozeguard_export.sources.heads import HeadChoice


def route_for_name(name: str, head: HeadChoice, fuse: bool) -> Route:
    if onnx_file := find_onnx_file(name):
        return OnnxRoute(onnx_file, head)
    config = sources.load_config(name)
    # Refused from its configuration alone, before its weights are fetched.
    head_fields = head.for_config(name, config)
    loaded = sources.load_victim(name)
    spec = VictimSpec(
        source=loaded.source,
        max_tokens=loaded.max_tokens,
        truncation_side=loaded.tokenizer.truncation_side,
        reads_pairs=not sources.needs_segments(config),
        **head_fields,
    )

    def encode(text: str) -> list[int]:
        return list(loaded.tokenizer(text, truncation=True, max_length=spec.max_tokens).input_ids)

    model, tokenizer = loaded.model, sources.plain_tokenizer(loaded.tokenizer)
    shared = (model, [model.get_input_embeddings()], tokenizer, encode, spec)
    if fuse and can_fuse(config):
        return FusedRoute(*shared, loaded)
    model.config.output_hidden_states, model.config.use_cache = True, False
    return TracedRoute(*shared)


def route_for_module(
    module: nn.Module,
    tokenizer: Any,
    labels: Sequence[str],
    head: HeadChoice,
    min_tokens: int,
    max_tokens: int,
    padding_id: int,
) -> Route:
    name = type(module).__name__
    if not 1 <= min_tokens <= max_tokens:
        raise InputError(f"min_tokens must be from 1 to max_tokens, not {min_tokens!r}.")
    if not isinstance(getattr(tokenizer, "backend_tokenizer", tokenizer), Tokenizer):
        raise InputError("The tokenizer must come from the tokenizers or transformers library.")
    # A copy, so that the user's module keeps its mode, device and gradients.
    model = deepcopy(module).cpu().float().eval().requires_grad_(False)
    plain, cutting = sources.plain_tokenizer(tokenizer), sources.plain_tokenizer(tokenizer)
    cutting.enable_truncation(max_tokens)
    tables: list[nn.Module] = [
        part
        for part in model.modules()
        if isinstance(part, nn.Embedding) and part.num_embeddings >= plain.get_vocab_size()
    ]
    if not tables:
        raise ExportError(
            f"{name} has no nn.Embedding with a row for each of the tokenizer's "
            f"{plain.get_vocab_size()} tokens."
        )
    spec = VictimSpec(
        source=Source(name, None, sources.fingerprint(model, plain)),
        max_tokens=max_tokens,
        truncation_side="right",
        min_tokens=min_tokens,
        padding_id=padding_id,
        **head.for_labels(name, labels),
    )
    largest = max(table.get_parameter("weight").shape[0] for table in tables)
    words = [table for table in tables if table.get_parameter("weight").shape[0] == largest]
    return TracedRoute(model, words, plain, lambda text: list(cutting.encode(text).ids), spec)
