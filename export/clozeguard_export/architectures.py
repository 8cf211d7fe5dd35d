"""Reads a Hugging Face encoder into the one shape that the graph writers know."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from torch import nn

from clozeguard.errors import ExportError


@dataclass(frozen=True)
class Layer:
    """A transformer layer that normalises after each residual sum."""

    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    attention_output: nn.Linear
    attention_norm: nn.LayerNorm
    expand: nn.Linear
    contract: nn.Linear
    output_norm: nn.LayerNorm


@dataclass(frozen=True)
class Encoder:
    words: nn.Embedding
    positions: nn.Embedding
    token_types: nn.Embedding | None
    embedding_norm: nn.LayerNorm
    layers: list[Layer]
    heads: int

    @property
    def max_tokens(self) -> int:
        # RoBERTa numbers its positions from just after the padding id.
        skipped = 0 if self.positions.padding_idx is None else self.positions.padding_idx + 1
        return self.positions.num_embeddings - skipped


@dataclass(frozen=True)
class Classifier:
    encoder: Encoder
    dense: nn.Linear
    output: nn.Linear
    activation: str


@dataclass(frozen=True)
class Filler:
    encoder: Encoder
    dense: nn.Linear
    norm: nn.LayerNorm
    decoder: nn.Linear


@dataclass(frozen=True)
class _Family:
    """Where a family keeps its parts, as attribute paths in the order of the classes above."""

    layers: str
    layer_parts: str
    classifier_parts: str
    classifier_activation: str
    filler_parts: str


_BERT_LAYER = (
    "attention.self.query attention.self.key attention.self.value attention.output.dense "
    "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm"
)
_FAMILIES = {
    "bert": _Family(
        "encoder.layer",
        _BERT_LAYER,
        "bert.pooler.dense classifier",
        "Tanh",
        "cls.predictions.transform.dense cls.predictions.transform.LayerNorm "
        "cls.predictions.decoder",
    ),
    "distilbert": _Family(
        "transformer.layer",
        "attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
        "sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm",
        "pre_classifier classifier",
        "Relu",
        "vocab_transform vocab_layer_norm vocab_projector",
    ),
    "roberta": _Family(
        "encoder.layer",
        _BERT_LAYER,
        "classifier.dense classifier.out_proj",
        "Tanh",
        "lm_head.dense lm_head.layer_norm lm_head.decoder",
    ),
}


def check_supported(name: str, config: Any) -> None:
    """Refuse a model from its configuration alone, before its weights are fetched."""
    if config.model_type not in _FAMILIES:
        raise ExportError(
            f"{name} is a '{config.model_type}' model. Export supports: {', '.join(_FAMILIES)}."
        )
    activation = getattr(config, "hidden_act", None) or config.activation
    if activation != "gelu":
        raise ExportError(f"{name} uses the activation '{activation}'. Export supports 'gelu'.")


def read_classifier(model: Any) -> Classifier:
    family = _FAMILIES[model.config.model_type]
    dense, output = _parts(model, family.classifier_parts)
    return Classifier(_read_encoder(model, family), dense, output, family.classifier_activation)


def read_filler(model: Any) -> Filler:
    family = _FAMILIES[model.config.model_type]
    return Filler(_read_encoder(model, family), *_parts(model, family.filler_parts))


def _read_encoder(model: Any, family: _Family) -> Encoder:
    embeddings = model.base_model.embeddings
    layers = attrgetter(family.layers)(model.base_model)
    return Encoder(
        words=embeddings.word_embeddings,
        positions=embeddings.position_embeddings,
        token_types=getattr(embeddings, "token_type_embeddings", None),
        embedding_norm=embeddings.LayerNorm,
        layers=[Layer(*_parts(layer, family.layer_parts)) for layer in layers],
        heads=model.config.num_attention_heads,
    )


def _parts(module: nn.Module, paths: str) -> list[Any]:
    return [module.get_submodule(path) for path in paths.split()]
