"""Moderators' rows: a text, what should have happened to it, and perhaps what it meant."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from clozeguard.readers.formats import Format
from clozeguard.readers.records import Record, all_good, field_of, read_records
from clozeguard.readers.tables import fold
from clozeguard.readers.values import NotFinite

_SHOULD: dict[str, Literal["allow", "block"]] = {"allow": "allow", "block": "block"}


class Row(NamedTuple):
    line: int
    text: str
    should: Literal["allow", "block"]
    meant: str | None


def read_corrections(
    path: Path, column: str = "text", file_format: Format | None = None
) -> Iterable[Row]:
    records = read_records(path, (column, "should"), file_format, others=["meant"])
    return [
        Row(
            each.line,
            each.texts[0],
            _SHOULD[fold(each.texts[1])],
            str(_meant(each)).strip() or None,
        )
        for each in all_good(path, (_checked(path, record) for record in records))
    ]


def _checked(path: Path, record: Record) -> Record:
    if not "".join(record.texts).strip():
        return record
    text, should = record.texts
    if not text.strip():
        problem = "there is no text"
    elif fold(should) not in _SHOULD:
        problem = f"`should` must be allow or block, not {should[:40]!r}"
    elif not isinstance(_meant(record), str):
        problem = "`meant` must be text, or empty"
    else:
        return record
    return Record(problem=f"{path}, line {record.line}: {problem}.")


def _meant(record: Record) -> object:
    with suppress(ValueError):
        meant = field_of(record.fields, "meant")
        # pandas writes an empty cell as NaN.
        return "" if meant is None or isinstance(meant, NotFinite) else meant
    return ""
