"""Trains the victims that cannot be downloaded, and exports each to a bundle."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from clozeguard import ClozeguardError, InputError
from clozeguard.bundle.default import DEFAULT_VICTIM
from clozeguard.progress import report, with_progress
from clozeguard_bench.attacks.resources import DEFAULT_ENCODER
from clozeguard_bench.reproduction.corpora import Labelled
from clozeguard_bench.victims import WordCnn, WordLstm, word_tokenizer
from clozeguard_export.exporter import export_bundle, export_module

_MODULES = {"cnn": WordCnn, "lstm": WordLstm}
_ENCODERS = {
    "bert": "google-bert/bert-base-uncased",
    "albert": "albert/albert-base-v2",
    "distilbert": "distilbert/distilbert-base-uncased",
    "minilm": DEFAULT_ENCODER,
}
_PUBLISHED = {
    ("sst2", "distilbert"): DEFAULT_VICTIM,
    **{
        (corpus, victim): f"textattack/{_ENCODERS[victim].split('/')[1]}-{suffix}"
        for corpus, suffix in {"sst2": "SST-2", "agnews": "ag-news", "imdb": "imdb"}.items()
        for victim in ("bert", "albert")
    },
}
_TRAINING_TOKENS = 256
# PyTorch's default of 1 drowns what a few epochs can teach.
_EMBEDDING_SCALE = 0.1


@dataclass(frozen=True)
class _Schedule:
    epochs: int
    batch_size: int
    learning_rate: float


def build_victim(
    output: Path, corpus: str, victim: str, rows: Sequence[Labelled], mlm: str, most_texts: int
) -> None:
    """`most_texts` bounds the fine-tuning of a transformer."""
    if published := _PUBLISHED.get((corpus, victim)):
        try:
            export_bundle(output, published, mlm, on_step=report)
            return
        except ClozeguardError as error:
            report(f"Training a victim, since the published one cannot be used: {error}")
    torch.manual_seed(0)
    labels = [str(label) for label in range(1 + max(row.label for row in rows))]
    if victim in _MODULES:
        tokenizer = word_tokenizer(row.text for row in rows)
        module = _MODULES[victim](tokenizer.get_vocab_size(), len(labels))
        module.get_parameter("embedding.weight").data *= _EMBEDDING_SCALE
        ids = [each.ids for each in tokenizer.encode_batch([row.text for row in rows])]
        _train(module, lambda batch, _: module(batch), ids, rows, _Schedule(2, 64, 3e-3))
        export_module(output, module, tokenizer, labels, mlm=mlm, on_step=report)
        return
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, victim)
        _finetune(folder, _ENCODERS[victim], labels, rows[:most_texts])
        export_bundle(output, folder, mlm, on_step=report)


def _finetune(folder: Path, name: str, labels: list[str], rows: Sequence[Labelled]) -> None:
    try:
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            name, id2label=dict(enumerate(labels)), use_safetensors=True
        )
    except OSError as error:
        raise InputError(f"Cannot load {name}: {str(error).splitlines()[0]}") from error
    ids = tokenizer([row.text for row in rows], truncation=True, max_length=_TRAINING_TOKENS)
    schedule = _Schedule(1, 16, 1e-4 if name == DEFAULT_ENCODER else 3e-5)
    _train(model, lambda batch, mask: model(batch, mask).logits, ids.input_ids, rows, schedule)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def _train(
    model: nn.Module,
    logits_of: Callable[[Tensor, Tensor], Tensor],
    ids: list[list[int]],
    rows: Sequence[Labelled],
    schedule: _Schedule,
) -> None:
    # Alike in length, since little padding is faster, and is what the small models will meet.
    order = sorted(range(len(ids)), key=lambda index: len(ids[index]))
    size, chance = schedule.batch_size, random.Random(0)
    batches = [order[start : start + size] for start in range(0, len(order), size)]
    steps = [each for _ in range(schedule.epochs) for each in chance.sample(batches, len(batches))]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model.to(device).train()
    optimiser = torch.optim.AdamW(model.parameters(), schedule.learning_rate, fused=True)
    rate = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min(10 * (step + 1) / len(steps), 1 - step / len(steps))
    )
    for batch in with_progress(steps, len(steps), "Training"):
        tokens = [torch.tensor(ids[index][:_TRAINING_TOKENS] or [0]) for index in batch]
        padded, mask = (
            nn.utils.rnn.pad_sequence(part, batch_first=True).to(device)
            for part in (tokens, [torch.ones_like(row) for row in tokens])
        )
        targets = torch.tensor([rows[index].label for index in batch], device=device)
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits_of(padded, mask), targets).backward()
        optimiser.step()
        rate.step()
    model.cpu().eval()
