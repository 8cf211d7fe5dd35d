"""Reads a Hugging Face encoder into the one shape that the graph writers know."""

from dataclasses import dataclass, replace
from typing import Any

from torch import nn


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
    widen: nn.Linear | None
    """From narrow embeddings to the hidden size, in ALBERT and ELECTRA."""
    layers: list[Layer]
    heads: int
    activation: str
    takes_segments: bool = False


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
    activation: str


@dataclass(frozen=True)
class _Family:
    """Where a family keeps its parts, as attribute paths in the order of the classes above."""

    layers: str
    layer_parts: str
    classifier_parts: str
    classifier_activation: str
    filler_parts: str | None
    filler_activation: str | None = None
    """Where it is not the encoder's."""
    widen: str | None = None


_BERT_LAYER = (
    "attention.self.query attention.self.key attention.self.value attention.output.dense "
    "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm"
)
_ROBERTA = _Family(
    "encoder.layer",
    _BERT_LAYER,
    "classifier.dense classifier.out_proj",
    "tanh",
    "lm_head.dense lm_head.layer_norm lm_head.decoder",
    filler_activation="gelu",
)
_FAMILIES = {
    "albert": _Family(
        "encoder.albert_layer_groups",
        "attention.query attention.key attention.value attention.dense "
        "attention.LayerNorm ffn ffn_output full_layer_layer_norm",
        "albert.pooler classifier",
        "tanh",
        "predictions.dense predictions.LayerNorm predictions.decoder",
        widen="encoder.embedding_hidden_mapping_in",
    ),
    "bert": _Family(
        "encoder.layer",
        _BERT_LAYER,
        "bert.pooler.dense classifier",
        "tanh",
        "cls.predictions.transform.dense cls.predictions.transform.LayerNorm "
        "cls.predictions.decoder",
    ),
    "distilbert": _Family(
        "transformer.layer",
        "attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
        "sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm",
        "pre_classifier classifier",
        "relu",
        "vocab_transform vocab_layer_norm vocab_projector",
    ),
    "electra": replace(
        _ROBERTA, classifier_activation="gelu", filler_parts=None, widen="embeddings_project"
    ),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
}
MASKED_MODEL_FAMILIES = [name for name, family in _FAMILIES.items() if family.filler_parts]


def can_fuse(config: Any) -> bool:
    return (
        config.model_type in _FAMILIES
        and _activation(config) in ("gelu", "gelu_new")
        and not getattr(config, "is_decoder", False)
    )


def read_classifier(model: Any, takes_segments: bool = False) -> Classifier:
    family = _FAMILIES[model.config.model_type]
    dense, output = _parts(model, family.classifier_parts)
    encoder = replace(_read_encoder(model, family), takes_segments=takes_segments)
    return Classifier(encoder, dense, output, family.classifier_activation)


def read_filler(model: Any) -> Filler:
    family = _FAMILIES[model.config.model_type]
    encoder = _read_encoder(model, family)
    dense, norm, decoder = _parts(model, family.filler_parts or "")
    return Filler(encoder, dense, norm, decoder, family.filler_activation or encoder.activation)


def _read_encoder(model: Any, family: _Family) -> Encoder:
    config, base = model.config, model.base_model
    layers = base.get_submodule(family.layers)
    if config.model_type == "albert":
        # Each group of layers is run several times over.
        depths, groups = config.num_hidden_layers, layers
        layers = [
            layer
            for depth in range(depths)
            for layer in groups[depth * len(groups) // depths].albert_layers
        ]
    return Encoder(
        words=base.embeddings.word_embeddings,
        positions=base.embeddings.position_embeddings,
        token_types=getattr(base.embeddings, "token_type_embeddings", None),
        embedding_norm=base.embeddings.LayerNorm,
        widen=dict(base.named_modules()).get(family.widen),
        layers=[Layer(*_parts(layer, family.layer_parts)) for layer in layers],
        heads=config.num_attention_heads,
        activation=_activation(config),
    )


def _activation(config: Any) -> str:
    return str(getattr(config, "hidden_act", None) or config.activation)


def _parts(module: nn.Module, paths: str) -> list[Any]:
    return [module.get_submodule(path) for path in paths.split()]
