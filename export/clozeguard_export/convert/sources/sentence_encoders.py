"""Loads a SetFit or sentence-transformers model, with its head, as one module."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
import transformers
from safetensors.torch import load_file
from tokenizers import normalizers
from torch import Tensor, nn

from clozeguard.errors import ExportError
from clozeguard_export.convert.sources import pretrained as sources
from clozeguard_export.convert.sources.pickled_heads import read_head
from clozeguard_export.convert.sources.pretrained import WAY_ROUND, Pretrained

_MODULES, _HEAD = "modules.json", "model_head.pkl"
_EARLIER_POOLING_KEYS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
}
_ACTIVATIONS = {each.__name__: each for each in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU)}
# A last layer with more outputs is a projection.
_MOST_LABELS = 127


class SentenceModel(NamedTuple):
    pretrained: Pretrained
    labels: list[str]
    is_multi_label: bool


class SentenceClassifier(nn.Module):
    def __init__(self, encoder: Any, pooling: list[str], head: nn.Module) -> None:
        super().__init__()
        self.encoder, self.config, self.pooling, self.head = encoder, encoder.config, pooling, head
        self.get_input_embeddings = encoder.get_input_embeddings

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> SimpleNamespace:
        output = self.encoder(input_ids, attention_mask=attention_mask)
        pooled = [_pool(mode, output.last_hidden_state, attention_mask) for mode in self.pooling]
        logits = self.head(torch.cat(pooled, -1))
        return SimpleNamespace(logits=logits, hidden_states=output.hidden_states)


class _Normalize(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * (x.square().sum(-1, keepdim=True) + 1e-24).rsqrt()


class _Truncate(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, x: Tensor) -> Tensor:
        return x[..., : self.size]


def is_sentence_model(name: str) -> bool:
    """A cross-encoder lists its modules too, as may a classifier trained from an encoder."""
    if not sources.file_if_reachable(name, _MODULES):
        return False
    classes = sources.json_of(name, "config.json").get("architectures") or []
    return not any(each.endswith("ForSequenceClassification") for each in classes)


def load_sentence_model(name: str) -> SentenceModel:
    with sources.loading(name):
        modules = [
            (each["type"].rpartition(".")[2], each["path"])
            for each in sources.json_of(name, _MODULES)
        ]
        if [kind for kind, _ in modules[:2]] != ["Transformer", "Pooling"] or modules[0][1]:
            raise ExportError(
                f"{name} does not start with a transformer and a pooling. {WAY_ROUND}"
            )
        settings = sources.json_of(name, "config_sentence_transformers.json")
        settings |= sources.json_of(name, "sentence_bert_config.json")
        if settings.get("processing_kwargs"):
            raise ExportError(
                f"{name} has processing_kwargs, which export does not know. {WAY_ROUND}"
            )
        if settings.get("default_prompt_name"):
            raise ExportError(f"{name} puts a prompt before each text. {WAY_ROUND}")
        pooling = _pooling(name, sources.json_of(name, f"{modules[1][1]}/config.json"))
        layers = [layer for module in modules[2:] for layer in _layers(name, *module)]
        layers += [_Truncate(settings["truncate_dim"])] if settings.get("truncate_dim") else []
        labels, is_multi_label = _add_head(name, layers)
    body = sources.load_trained(name, transformers.AutoModel, "encoder", unused="pooler.")
    _set_up(body.tokenizer, settings)
    model = SentenceClassifier(body.model, pooling, nn.Sequential(*layers))
    return SentenceModel(sources.ready(name, model, body.tokenizer), labels, is_multi_label)


def _add_head(name: str, layers: list[nn.Module]) -> tuple[list[str], bool]:
    """SetFit's, or else the last dense layer is the head."""
    if path := sources.file_of(name, _HEAD):
        try:
            head = read_head(path)
        except ExportError as error:
            raise ExportError(f"{error} {WAY_ROUND}") from error
        settings = sources.json_of(name, "config_setfit.json")
        layers += [_Normalize()] * bool(settings.get("normalize_embeddings"))
        layers.append(_linear(torch.tensor(head.weight), torch.tensor(head.bias)))
        # SetFit looks a class up among its labels only where the class is a number.
        names = dict(enumerate(settings.get("labels") or ()))
        return [str(names.get(each, each)) for each in head.classes], head.is_multi_label
    match layers[-2:]:
        case [nn.Linear(out_features=count), nn.Identity()] if count <= _MOST_LABELS:
            return [f"LABEL_{index}" for index in range(count)], False
    raise ExportError(
        f"{name} gives embeddings, and has no head that classifies them. "
        "Guard the function that holds your head: see Detector.wrap."
    )


def _layers(name: str, kind: str, folder: str) -> list[nn.Module]:
    if kind == "Dropout":
        return []
    if kind == "Normalize":
        return [_Normalize()]
    settings = sources.json_of(name, f"{folder}/config.json")
    activation = settings.get("activation_function", "").rpartition(".")[2]
    if kind != "Dense" or activation not in _ACTIVATIONS or settings.get("use_residual"):
        raise ExportError(f"Export does not know the {kind} module of {name}. {WAY_ROUND}")
    if not (path := sources.file_of(name, f"{folder}/model.safetensors")):
        raise ExportError(f"{name} has no {folder}/model.safetensors. Save it again.")
    weights = load_file(path)
    weight = weights["linear.weight"]
    bias = weights.get("linear.bias", torch.zeros(len(weight)))
    return [_linear(weight, bias), _ACTIVATIONS[activation]()]


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    linear = nn.Linear(weight.shape[1], len(weight))
    linear.load_state_dict({"weight": weight, "bias": bias})
    return linear


def _pooling(name: str, settings: dict[str, Any]) -> list[str]:
    switched_on = (key for key in settings if key.startswith("pooling_mode_") and settings[key])
    modes = settings.get("pooling_mode") or sorted(
        _EARLIER_POOLING_KEYS.get(key, key) for key in switched_on
    )
    modes = [modes] if isinstance(modes, str) else list(modes)
    if unknown := set(modes).difference(_EARLIER_POOLING_KEYS.values()):
        raise ExportError(f"Export does not know the pooling {min(unknown)} of {name}. {WAY_ROUND}")
    return modes


def _pool(mode: str, states: Tensor, attention_mask: Tensor) -> Tensor:
    if mode == "cls":
        return states[:, 0]
    mask = attention_mask[..., None].to(states.dtype)
    if mode == "max":
        return (states - 1e9 * (1 - mask)).amax(1)
    return (states * mask).sum(1) / mask.sum(1)


def _set_up(tokenizer: Any, settings: dict[str, Any]) -> None:
    """As sentence-transformers prepares a text."""
    tokenizer.model_max_length = settings.get("max_seq_length") or tokenizer.model_max_length
    if settings.get("do_lower_case"):
        backend = tokenizer.backend_tokenizer
        steps = [normalizers.Lowercase(), *filter(None, [backend.normalizer])]
        backend.normalizer = normalizers.Sequence(steps)
