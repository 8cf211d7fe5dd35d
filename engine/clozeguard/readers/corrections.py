"""Moderators' rows: a text, what should have happened to it, and perhaps what it meant."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from clozeguard.errors import InputError
from clozeguard.readers.formats import Format
from clozeguard.readers.records import Record, all_good, field_of, read_records

_SHOULD: dict[str, Literal["allow", "block"]] = {"allow": "allow", "block": "block"}


class Row(NamedTuple):
    line: int
    text: str
    should: Literal["allow", "block"]
    meant: str | None


def read_corrections(
    path: Path, column: str = "text", file_format: Format | None = None
) -> Iterable[Row]:
    records = all_good(path, read_records(path, (column, "should"), file_format))
    return [_row(path, record) for record in records]


def _row(path: Path, record: Record) -> Row:
    text, should = record.texts
    where, meant = f"{path}, line {record.line}", None
    if not text.strip():
        raise InputError(f"{where}: there is no text.")
    if (chosen := _SHOULD.get(should.strip().lower())) is None:
        raise InputError(f"{where}: `should` must be allow or block, not {should[:40]!r}.")
    with suppress(ValueError):
        meant = field_of(record.fields, "meant")
    if not isinstance(meant, str | None):
        raise InputError(f"{where}: `meant` must be text, or empty.")
    return Row(record.line, text, chosen, (meant or "").strip() or None)
