"""Labelled texts: `NAME-train.jsonl` and `NAME-test.jsonl` in one folder."""

import random
from pathlib import Path
from typing import Annotated

import msgspec

from clozeguard import InputError


class Labelled(msgspec.Struct, frozen=True):
    text: str
    label: Annotated[int, msgspec.Meta(ge=0)]


def read_corpus(folder: Path, corpus: str, split: str) -> list[Labelled]:
    """Distinct texts, in a fixed random order."""
    path = folder / f"{corpus}-{split}.jsonl"
    cure = 'It takes a line of {"text": ..., "label": 0} for each text, in UTF-8.'
    try:
        rows = msgspec.json.Decoder(Labelled).decode_lines(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise InputError(f"Cannot read {path}: {error}. {cure}") from error
    distinct = list({row.text: row for row in rows if row.text.strip()}.values())
    if not distinct:
        raise InputError(f"{path} holds no text. {cure}")
    return random.Random(0).sample(distinct, len(distinct))
