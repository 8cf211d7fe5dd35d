"""Labelled texts: `NAME-train` and `NAME-test` in one folder, as JSONL, CSV or TSV."""

import random
from pathlib import Path
from typing import NamedTuple

from clozeguard import InputError
from clozeguard.readers.records import Record, all_good, field_of, read_records

_SUFFIXES = (".jsonl", ".csv", ".tsv")


class Labelled(NamedTuple):
    text: str
    label: int


def read_corpus(folder: Path, corpus: str, split: str) -> list[Labelled]:
    """Distinct texts, in a fixed random order."""
    paths = [folder / f"{corpus}-{split}{suffix}" for suffix in _SUFFIXES]
    path = next(filter(Path.exists, paths), paths[0])
    rows = (_labelled(path, record) for record in all_good(path, read_records(path)))
    distinct = list({row.text: row for row in rows}.values())
    return random.Random(0).sample(distinct, len(distinct))


def _labelled(path: Path, record: Record) -> Labelled:
    try:
        label = str(field_of(record.fields, "label")).strip()
    except ValueError as error:
        raise InputError(f"{path}, line {record.line}: {error}.") from error
    if not label.isdecimal():
        raise InputError(f"{path}, line {record.line}: the label is not a whole number from 0 up.")
    return Labelled(record.texts[0], int(label))
