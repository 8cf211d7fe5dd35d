"""Loads the models to export, and refuses those that a bundle would misrepresent."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import _CACHED_NO_EXIST, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError
from tokenizers import Tokenizer

from clozeguard.bundle.manifest import Source
from clozeguard.errors import ExportError
from clozeguard_export.convert.sources.architectures import MASKED_MODEL_FAMILIES, can_fuse

# For a model whose config and tokenizer both state no limit.
_USUAL_WINDOW = 512
_NO_LIMIT = 10**9
# Attention's memory grows with the square of the length, and decoders state 32,768 and more.
_LONGEST_WINDOW = 8192
WAY_ROUND = (
    "You can still guard it as a function: see Detector.wrap, or give protect module:function."
)
_POSITIONS_AFTER_PADDING = {"camembert", "mpnet", "roberta", "xlm-roberta"}


@dataclass(frozen=True)
class Pretrained:
    model: Any
    tokenizer: Any
    source: Source

    @property
    def max_tokens(self) -> int:
        return window_of(self.model.config, self.tokenizer)


def file_of(name: str, path: str) -> Path | None:
    """In a folder or on the hub. None only if the model is known not to have it."""
    if Path(name).exists():
        return found if (found := Path(name, path)).is_file() else None
    try:
        return Path(hf_hub_download(name, path))
    except RemoteEntryNotFoundError:
        return None
    except Exception as error:  # Each library under it raises errors of its own.
        with suppress(ValueError):
            # The cache remembers which files the hub said were not there.
            if try_to_load_from_cache(name, path) is _CACHED_NO_EXIST:
                return None
        cause = " ".join(str(error).split())
        raise ExportError(f"Cannot fetch {path} of {name}: {cause}") from error


def file_if_reachable(name: str, path: str) -> Path | None:
    """For telling kinds of model apart. One that is taken for the wrong kind fails to load."""
    with suppress(ExportError):
        return file_of(name, path)
    return None


def json_of(name: str, path: str) -> Any:
    """Empty where there is no such file."""
    found = file_of(name, path)
    with loading(f"{path} of {name}"):
        return json.loads(found.read_text(encoding="utf-8-sig")) if found else {}


def load_config(name: str, revision: str | None = None) -> Any:
    path = Path(name)
    if path.is_file() or (path.is_dir() and not (path / "config.json").exists()):
        raise ExportError(f"{name} is no folder with a config.json, and no ONNX file. {WAY_ROUND}")
    with loading(name):
        return transformers.AutoConfig.from_pretrained(
            name, revision=revision, trust_remote_code=False
        )


def load_tokenizer(name: str, revision: str | None = None) -> Any:
    with loading(name):
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            name, revision=revision, trust_remote_code=False
        )
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ExportError(f"{name} has no tokenizer files. Save the tokenizer beside the model.")
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise ExportError(f"The tokenizer of {name} is Python code, which a bundle cannot hold.")
    return tokenizer


def load_victim(name: str) -> Pretrained:
    return load_trained(name, transformers.AutoModelForSequenceClassification, "text classifier")


def load_masked_model(name: str) -> Pretrained:
    config = load_config(name)
    if config.model_type not in MASKED_MODEL_FAMILIES or not can_fuse(config):
        raise ExportError(
            f"{name} is a '{config.model_type}' model. The masked model must be a GELU encoder "
            f"of one of these families: {', '.join(MASKED_MODEL_FAMILIES)}."
        )
    mlm = load_trained(name, transformers.AutoModelForMaskedLM, "masked language model")
    if mlm.tokenizer.mask_token_id is None:
        raise ExportError(f"The tokenizer of {name} has no mask token.")
    return mlm


def takes_segments(config: Any, tokenizer: Any) -> bool:
    """Whether the model tells the two texts of a pair apart by ids of their own, as BERT does."""
    has_table = getattr(config, "type_vocab_size", 0) > 1 or config.model_type == "xlnet"
    return has_table and "token_type_ids" in tokenizer.model_input_names


def window_of(config: Any, tokenizer: Any) -> int:
    positions = getattr(config.get_text_config(), "max_position_embeddings", _NO_LIMIT)
    if config.model_type in _POSITIONS_AFTER_PADDING:
        positions -= config.pad_token_id + 1
    window = int(min(tokenizer.model_max_length, positions))
    return min(window, _LONGEST_WINDOW) if 0 < window < _NO_LIMIT else _USUAL_WINDOW


def plain_tokenizer(tokenizer: Any) -> Tokenizer:
    """A copy, free of the padding and truncation that a call leaves in it."""
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    plain: Tokenizer = Tokenizer.from_str(backend.to_str())
    plain.no_padding()
    plain.no_truncation()
    return plain


def fingerprint(model: torch.nn.Module, tokenizer: Any) -> str:
    digest = hashlib.sha256(json.dumps(tokenizer.get_vocab(), sort_keys=True).encode())
    for _, tensor in sorted(model.state_dict().items()):
        digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()


@contextmanager
def loading(name: str) -> Iterator[None]:
    transformers.logging.set_verbosity_error()
    try:
        yield
    except ExportError:
        raise
    except Exception as error:  # Each library under transformers raises errors of its own.
        cause = " ".join(str(error).split())
        if "trust_remote_code" in cause:
            cause = f"it brings code of its own, and export runs no remote code. {WAY_ROUND}"
        elif "Unrecognized configuration class" in cause:
            cause = f"transformers has no such head for its architecture. {WAY_ROUND}"
        elif "model.safetensors" in cause:
            cause += " Export reads only safetensors, which save_pretrained writes."
        raise ExportError(f"Cannot load {name}: {cause}") from error


def load_weights(name: str, auto_class: Any, **settings: Any) -> tuple[Any, set[str]]:
    """With the names of the weights that its files lack."""
    with loading(name):
        model, outcome = auto_class.from_pretrained(
            name,
            dtype=torch.float32,
            attn_implementation="eager",
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
            **settings,
        )
    mismatched = (key for key, *_ in outcome["mismatched_keys"])
    return model, {*outcome["missing_keys"], *mismatched}


def load_trained(name: str, auto_class: Any, kind: str, unused: str = "") -> Pretrained:
    """Only weights whose names start with `unused` may be missing."""
    tokenizer = load_tokenizer(name)
    model, missing = load_weights(name, auto_class)
    if lacking := {key for key in missing if not (unused and key.startswith(unused))}:
        raise ExportError(f"{name} is not a trained {kind}: it has no weights for {min(lacking)}.")
    for key in missing:
        # Random ones would give each export another fingerprint.
        model.get_parameter(key).data.zero_()
    return ready(name, model, tokenizer)


def ready(name: str, model: Any, tokenizer: Any) -> Pretrained:
    if len(tokenizer) > model.config.get_text_config().vocab_size:
        raise ExportError(f"The tokenizer of {name} has more tokens than the model has embeddings.")
    source = source_of(name, fingerprint(model, tokenizer))
    return Pretrained(model.eval().requires_grad_(False), tokenizer, source)


def source_of(name: str, digest: str) -> Source:
    if Path(name).is_dir():
        return Source(str(Path(name).resolve()), None, digest)
    # The hub's cache keeps each file in a folder named after its commit.
    config = file_if_reachable(name, "config.json") or file_if_reachable(
        name, "adapter_config.json"
    )
    return Source(name, config.parent.name if config else None, digest)
