"""Exports a full-size model of each family."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers

from clozeguard.bundle import Bundle, write_record
from clozeguard.bundle.default import DEFAULT_MLM, DEFAULT_VICTIM
from clozeguard.progress import with_progress
from clozeguard_bench.scripts import OutputOption
from clozeguard_bench.victims import WordCnn, WordLstm, word_tokenizer
from clozeguard_export.convert.sources.samples import PARITY_TEXTS
from clozeguard_export.exporter import export_bundle, export_module
from clozeguard_export.results import result_header

_BERT, _ALBERT = "google-bert/bert-base-uncased", "albert/albert-base-v2"
_SMALL_MLM = "distilbert/distilroberta-base"

# Published models. All but the first get a seeded random head.
_PUBLISHED = {
    "distilbert": DEFAULT_VICTIM,
    "bert": _BERT,
    "albert": _ALBERT,
    "roberta": DEFAULT_MLM,
    "xlm-roberta": "FacebookAI/xlm-roberta-base",
    "modernbert": "answerdotai/ModernBERT-base",
    "llama": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
_BASE = {"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072}
_DEBERTA = {
    **_BASE,
    "num_hidden_layers": 6,
    "pooler_hidden_size": 768,
    "relative_attention": True,
    "pos_att_type": ["p2c", "c2p"],
    "position_biased_input": False,
}
# Seeded random weights throughout, with BERT's vocabulary.
_RANDOM: dict[str, dict[str, Any]] = {
    "electra": {},
    "deberta": _DEBERTA,
    "deberta-v2": {**_DEBERTA, "position_buckets": 256, "share_att_key": True},
}
_MODULES = {"cnn": WordCnn, "lstm": WordLstm}
_MASKED_MODELS = {"distilbert": DEFAULT_MLM, "bert": _BERT, "albert": _ALBERT}


def families(output: OutputOption) -> None:
    """Give the parity, the fused nodes and the export time of each family in int8."""
    names = [*_PUBLISHED, *_RANDOM, *_MODULES]
    rows = {}
    for family in with_progress(names, len(names), "Exporting"):
        with TemporaryDirectory() as scratch:
            bundle, seconds = _export(family, Path(scratch))
        manifest = bundle.manifest
        rows[family] = {
            "weights": _PUBLISHED.get(family, "random"),
            "mlm": manifest.require_mlm().source.name,
            "route": manifest.victim.route,
            "fused_nodes": manifest.fused_nodes[str(manifest.graphs.victim)],
            "parity": manifest.parity,
            "seconds": seconds,
        }
    header = {name: value for name, value in result_header(bundle).items() if name != "models"}
    write_record(output, {**header, "families": rows})


def _export(family: str, scratch: Path) -> tuple[Bundle, float]:
    """The time leaves out downloads."""
    torch.manual_seed(0)
    mlm = _MASKED_MODELS.get(family, _SMALL_MLM)
    transformers.AutoModelForMaskedLM.from_pretrained(mlm)
    if family in _MODULES:
        tokenizer = word_tokenizer(PARITY_TEXTS)
        module = _MODULES[family](words=20_000, classes=2)
        started = time.perf_counter()
        bundle = export_module(scratch / "bundle", module, tokenizer, ["no", "yes"], mlm=mlm)
    else:
        _save_classifier(family, scratch / "model")
        started = time.perf_counter()
        bundle = export_bundle(scratch / "bundle", scratch / "model", mlm)
    return bundle, time.perf_counter() - started


def _save_classifier(family: str, folder: Path) -> None:
    classifiers: Any = transformers.AutoModelForSequenceClassification
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(_PUBLISHED.get(family, _BERT))
    if family in _PUBLISHED:
        model = classifiers.from_pretrained(_PUBLISHED[family], dtype=torch.float32)
    else:
        settings = {"vocab_size": len(tokenizer), **_RANDOM[family]}
        model = classifiers.from_config(transformers.AutoConfig.for_model(family, **settings))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
