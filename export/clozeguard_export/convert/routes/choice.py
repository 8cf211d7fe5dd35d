"""Finds the route for a classifier."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from msgspec.structs import replace
from tokenizers import Tokenizer
from torch import nn

from clozeguard.bundle.heads import HeadChoice
from clozeguard.bundle.manifest import Source, VictimSpec
from clozeguard.errors import ExportError, InputError
from clozeguard_export.convert.routes.fused import FusedRoute
from clozeguard_export.convert.routes.onnx_file import OnnxRoute, find_onnx_file
from clozeguard_export.convert.routes.route import Route
from clozeguard_export.convert.routes.torch_classifier import Encoded
from clozeguard_export.convert.routes.traced import TracedRoute
from clozeguard_export.convert.sources import adapters
from clozeguard_export.convert.sources import pretrained as sources
from clozeguard_export.convert.sources.architectures import can_fuse
from clozeguard_export.convert.sources.heads import Choices
from clozeguard_export.convert.sources.pretrained import WAY_ROUND
from clozeguard_export.convert.sources.sentence_encoders import (
    SentenceClassifier,
    is_sentence_model,
    load_sentence_model,
)


def route_for_name(name: str, choices: Choices) -> Route:
    if onnx_file := find_onnx_file(name):
        return OnnxRoute(onnx_file, choices)
    loaded, head = _load(name, choices)
    model, config = loaded.model, loaded.model.config
    is_encoder_alone = isinstance(model, SentenceClassifier)
    if config.is_encoder_decoder:
        raise ExportError(
            f"{name} is an encoder and a decoder, which export cannot trace. {WAY_ROUND}"
        )
    if choices.side and is_encoder_alone:
        raise InputError(f"{name} embeds one text at a time, so it has no --side.")
    spec = VictimSpec(
        source=loaded.source,
        max_tokens=min(loaded.max_tokens, choices.max_tokens or loaded.max_tokens),
        truncation_side=loaded.tokenizer.truncation_side,
        reads_pairs=not is_encoder_alone,
        takes_segments=sources.takes_segments(config, loaded.tokenizer) and not is_encoder_alone,
        **head,
    )

    def encode(text: str, second: str | None) -> Encoded:
        encoded = loaded.tokenizer(text, second, truncation=True, max_length=spec.max_tokens)
        return Encoded(encoded.input_ids, encoded.get("token_type_ids"))

    tokenizer = sources.plain_tokenizer(loaded.tokenizer)
    shared = (model, [model.get_input_embeddings()], tokenizer, encode)
    if choices.fuse and can_fuse(config) and not is_encoder_alone:
        return FusedRoute(*shared, spec, loaded)
    config.output_hidden_states, config.use_cache = True, False
    text_config = config.get_text_config()
    if (padding_id := getattr(text_config, "pad_token_id", None)) is None:
        # A decoder reads its last token that is not padding, and refuses a batch if there is none.
        text_config.pad_token_id = -1
    padding_id = padding_id if padding_id in range(text_config.vocab_size) else 0
    return TracedRoute(*shared, replace(spec, padding_id=padding_id), is_transformer=True)


def _load(name: str, choices: Choices) -> tuple[sources.Pretrained, dict[str, Any]]:
    """With the head's fields of its spec."""
    if is_sentence_model(name):
        loaded, labels, is_multi_label = load_sentence_model(name)
        return loaded, choices.for_labels(name, choices.renamed(name, labels), is_multi_label)
    if sources.file_if_reachable(name, adapters.CONFIG):
        loaded = adapters.load_merged(name)
        if choices.head is None:
            adapters.check_head(name, loaded)
        return loaded, choices.for_config(name, loaded.model.config)
    # Refused from its configuration alone, before its weights are fetched.
    head = choices.for_config(name, sources.load_config(name))
    return sources.load_victim(name), head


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
    return TracedRoute(model, words, plain, lambda text, _: Encoded(cutting.encode(text).ids), spec)
