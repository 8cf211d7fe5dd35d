"""Loads the models to export, and refuses those that a bundle would misrepresent."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer
from transformers.utils.hub import cached_file

from clozeguard.bundle import Source
from clozeguard.errors import ExportError
from clozeguard_export.architectures import check_supported


@dataclass(frozen=True)
class Pretrained:
    model: Any
    tokenizer: Any
    source: Source


def load_victim(name: str) -> Pretrained:
    victim = _load(name, transformers.AutoModelForSequenceClassification, "text classifier")
    config = victim.model.config
    if config.num_labels < 2 or config.problem_type not in (None, "single_label_classification"):
        raise ExportError(
            f"{name} has a single-logit, multi-label or regression head. "
            "Export supports a softmax over two or more classes."
        )
    if len(set(config.id2label.values())) < config.num_labels:
        raise ExportError(
            f"{name} gives two classes the same name. Correct id2label in its config."
        )
    return victim


def load_masked_model(name: str) -> Pretrained:
    mlm = _load(name, transformers.AutoModelForMaskedLM, "masked language model")
    if mlm.tokenizer.mask_token_id is None:
        raise ExportError(f"The tokenizer of {name} has no mask token.")
    return mlm


def plain_tokenizer(pretrained: Pretrained) -> Tokenizer:
    """A copy of the tokenizer, free of the padding and truncation that a call leaves in it."""
    tokenizer: Tokenizer = Tokenizer.from_str(pretrained.tokenizer.backend_tokenizer.to_str())
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _load(name: str, auto_class: Any, kind: str) -> Pretrained:
    transformers.logging.set_verbosity_error()
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        check_supported(name, config)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model, loading = auto_class.from_pretrained(
            name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
    except ExportError:
        raise
    except Exception as error:  # Each library under transformers raises errors of its own.
        raise ExportError(f"Cannot load {name}: {' '.join(str(error).split())}") from error
    if missing := loading["missing_keys"]:
        raise ExportError(f"{name} is not a trained {kind}: it has no weights for {min(missing)}.")
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ExportError(f"{name} has no tokenizer files. Save the tokenizer beside the model.")
    if len(tokenizer) > config.vocab_size:
        raise ExportError(f"The tokenizer of {name} has more tokens than the model has embeddings.")
    return Pretrained(
        model.eval().requires_grad_(False), tokenizer, _source(name, model, tokenizer)
    )


def _source(name: str, model: Any, tokenizer: Any) -> Source:
    digest = hashlib.sha256(json.dumps(tokenizer.get_vocab(), sort_keys=True).encode())
    for _, tensor in sorted(model.state_dict().items()):
        digest.update(tensor.contiguous().numpy().data)
    if Path(name).is_dir():
        return Source(str(Path(name).resolve()), None, digest.hexdigest())
    # The hub's cache keeps each file in a folder named after its commit.
    config_file = cached_file(name, "config.json", local_files_only=True)
    return Source(name, Path(str(config_file)).parent.name, digest.hexdigest())
