"""Adapts the masked model to unlabelled text of the user's own: GradMLMD-F."""

import json
import os
import shutil
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from pathlib import Path
from sys import stderr
from typing import Any

import msgspec
import torch
import transformers

from clozeguard.bundle import read_record, write_record
from clozeguard.bundle.default import DEFAULT_MLM
from clozeguard.bundle.manifest import Source
from clozeguard.bundle.storage import writing
from clozeguard.errors import InputError
from clozeguard.models import reason_to_refuse
from clozeguard.text.fingerprints import digest
from clozeguard_export.convert.sources.pretrained import Pretrained, load_masked_model

FORMAT_VERSION = 1
RECORD = "finetune.json"
FEWEST_TEXTS = 20

_CHECKPOINTS = "checkpoints"
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 1000
_IGNORED = -100


@dataclass(frozen=True)
class Training:
    epochs: float = 1.0
    batch_size: int = 16
    learning_rate: float = 5e-5
    max_tokens: int = 128
    """Longer texts are split."""
    seed: int = 0


class Finetuned(msgspec.Struct, frozen=True):
    format_version: int
    source: Source
    training: Training
    texts_digest: str
    trained_texts: int
    held_out_texts: int
    loss_before: float
    loss_after: float | None = None
    """The mean loss of masked tokens in the held-out texts. None until the run has finished."""


def finetune_masked_model(
    output: str | os.PathLike[str],
    texts: Sequence[str],
    mlm: str = DEFAULT_MLM,
    training: Training = Training(),
    checkpoint_steps: int = 100,
) -> Finetuned:
    """Write a folder for `export --mlm`. A run that was stopped goes on from its checkpoint."""
    folder = Path(output)
    # Distinct, or a copy of a held-out text could be trained on.
    distinct = sorted({text for text in texts if not reason_to_refuse(text)}, key=digest)
    if len(distinct) < FEWEST_TEXTS:
        raise InputError(f"Fine-tuning takes {FEWEST_TEXTS} distinct texts, not {len(distinct)}.")
    if folder.exists() and not (folder / RECORD).exists() and not _is_empty_folder(folder):
        raise InputError(f"{folder} exists and is not a fine-tuning run. Choose a new folder.")
    with writing(folder.resolve()):
        return _finetune(folder, distinct, load_masked_model(mlm), training, checkpoint_steps)


def _finetune(
    folder: Path, texts: list[str], base: Pretrained, training: Training, checkpoint_steps: int
) -> Finetuned:
    held_count = min(round(len(texts) * _HELD_OUT_SHARE), _MOST_HELD_OUT)
    collator = transformers.DataCollatorForLanguageModeling(base.tokenizer)
    # Masked once, so that both losses are over the same tokens.
    torch.manual_seed(training.seed)
    rows, size = _rows(base, texts[:held_count], training), training.batch_size
    held_out = [collator(rows[start : start + size]) for start in range(0, len(rows), size)]

    run = (base.source, training, digest(json.dumps(texts)))
    if (folder / RECORD).exists():
        record = read_record(folder / RECORD, Finetuned, FORMAT_VERSION, "Choose a new folder.")
        if (record.source, record.training, record.texts_digest) != run:
            raise InputError(
                f"{folder} holds a run with another model, other texts or other settings "
                f"({asdict(record.training)}). Repeat those, or choose a new folder."
            )
    else:
        counts = (len(texts) - held_count, held_count)
        record = Finetuned(FORMAT_VERSION, *run, *counts, _loss(base.model, held_out))
        write_record(folder / RECORD, record)
    if record.loss_after is None:
        trainer = transformers.Trainer(
            base.model.requires_grad_(),
            _arguments(folder / _CHECKPOINTS, training, checkpoint_steps),
            data_collator=collator,
            train_dataset=_rows(base, texts[held_count:], training),
        )
        with redirect_stdout(stderr):
            trainer.train(resume_from_checkpoint=_last_whole_checkpoint(folder / _CHECKPOINTS))
        base.model.cpu().save_pretrained(folder)
        base.tokenizer.save_pretrained(folder)
        record = msgspec.structs.replace(record, loss_after=_loss(base.model, held_out))
        write_record(folder / RECORD, record)
    shutil.rmtree(folder / _CHECKPOINTS, ignore_errors=True)
    return record


def _arguments(folder: Path, training: Training, checkpoint_steps: int) -> Any:
    return transformers.TrainingArguments(
        str(folder),
        num_train_epochs=training.epochs,
        per_device_train_batch_size=training.batch_size,
        learning_rate=training.learning_rate,
        weight_decay=0.01,
        warmup_steps=0.06,
        seed=training.seed,
        save_steps=checkpoint_steps,
        save_total_limit=1,
        logging_steps=0.1,
        disable_tqdm=False,
        report_to="none",
        dataloader_pin_memory=torch.cuda.is_available(),
    )


def _rows(base: Pretrained, texts: list[str], training: Training) -> Any:
    length = min(training.max_tokens, base.max_tokens)
    encoded = base.tokenizer(
        texts, truncation=True, max_length=length, return_overflowing_tokens=True
    )
    return [{"input_ids": ids} for ids in encoded.input_ids]


@torch.no_grad()
def _loss(model: Any, batches: Sequence[Any]) -> float:
    model.eval()
    counts = [int((batch["labels"] != _IGNORED).sum()) for batch in batches]
    if not any(counts):
        raise InputError("The held-out texts are too short to have a masked token. Give more.")
    weighed = zip(batches, counts, strict=True)
    return sum(float(model(**batch).loss) * count for batch, count in weighed if count) / sum(
        counts
    )


def _last_whole_checkpoint(folder: Path) -> str | None:
    """The Trainer writes its state last, so a checkpoint without one was cut short."""
    whole = [path.parent for path in folder.glob("checkpoint-*/trainer_state.json")]
    return str(max(whole, key=lambda path: int(path.name.split("-")[1]))) if whole else None


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not any(path.iterdir())
