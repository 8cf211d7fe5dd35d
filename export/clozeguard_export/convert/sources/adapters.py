"""Merges a PEFT adapter, such as LoRA, into the model that it adapts."""

import re
from collections.abc import Mapping
from typing import Any

import transformers
from safetensors.torch import load_file
from torch import Tensor

from clozeguard.errors import ExportError, needs_extra
from clozeguard_export.convert.sources import pretrained as sources
from clozeguard_export.convert.sources.pretrained import WAY_ROUND, Pretrained

CONFIG = "adapter_config.json"

_WEIGHTS, _PREFIX = "adapter_model.safetensors", "base_model.model."
_LAST_LAYERS = ("classifier.out_proj.weight", "classifier.weight", "score.weight")
_EMBEDDINGS = re.compile(
    r"(word_embeddings|tok_embeddings|embed_tokens|wte)(\.base_layer)?\.weight$"
)


def load_merged(name: str) -> Pretrained:
    with needs_extra("export"):
        import peft

    with sources.loading(name):
        adapter = peft.PeftConfig.from_pretrained(name)
    base, revision = str(adapter.base_model_name_or_path), adapter.revision
    if adapter.is_prompt_learning:
        raise ExportError(f"{name} learnt a prompt, which cannot be merged. {WAY_ROUND}")
    if not (weights := sources.file_of(name, _WEIGHTS)):
        raise ExportError(f"{name} has no {_WEIGHTS}. Save it again with save_pretrained.")
    with sources.loading(name):
        saved = {key.removeprefix(_PREFIX): value for key, value in load_file(weights).items()}
    config = _config(name, base, revision, saved)
    has_tokenizer = sources.file_of(name, "tokenizer_config.json")
    tokenizer = (
        sources.load_tokenizer(name) if has_tokenizer else sources.load_tokenizer(base, revision)
    )
    model, missing = sources.load_weights(
        base,
        transformers.AutoModelForSequenceClassification,
        config=config,
        revision=revision,
        ignore_mismatched_sizes=True,
    )
    if len(tokenizer) > model.get_input_embeddings().num_embeddings:
        # It was trained with added tokens, whose rows it must bring.
        rows = (len(value) for key, value in saved.items() if _EMBEDDINGS.search(key))
        if (count := max(rows, default=0)) < len(tokenizer):
            raise ExportError(
                f"{name} adds tokens, and has no embeddings for them. "
                "Save it again with save_embedding_layers=True."
            )
        model.resize_token_embeddings(count, mean_resizing=False)
    if untrained := missing - saved.keys():
        raise ExportError(
            f"Neither {name} nor its base model has weights for {min(untrained)}. "
            "Train the adapter with task_type='SEQ_CLS', and that layer in modules_to_save."
        )
    with sources.loading(name):
        merged = peft.PeftModel.from_pretrained(model, name).merge_and_unload()
    return sources.ready(name, merged, tokenizer)


def check_head(name: str, merged: Pretrained) -> None:
    """An adapter does not record whether its labels exclude each other."""
    config = merged.model.config
    if not (config.problem_type or config.num_labels == 1 or sources.file_of(name, "config.json")):
        raise ExportError(
            f"{name} does not record how its labels are decided. "
            "Give --head softmax if one label wins, or --head sigmoid if each is decided alone."
        )


def _config(name: str, base: str, revision: str | None, saved: Mapping[str, Tensor]) -> Any:
    """An adapter keeps no labels, but its last layer shows how many there are."""
    if sources.file_of(name, "config.json"):
        return sources.load_config(name)
    try:
        config = sources.load_config(base, revision)
    except ExportError as error:
        raise ExportError(f"{name} is an adapter, and needs its base model. {error}") from error
    count = next((len(saved[key]) for key in _LAST_LAYERS if key in saved), config.num_labels)
    if count != config.num_labels:
        # What the base model says of its own head is not true of this one.
        config.num_labels, config.problem_type = count, None
    return config
