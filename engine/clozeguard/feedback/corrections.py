"""Moderators' rows: a text, what should have happened to it, and perhaps what it meant."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from clozeguard.errors import InputError
from clozeguard.readers.formats import Format, format_of
from clozeguard.readers.records import Record, all_good, field_of, read_records
from clozeguard.readers.tables import fold
from clozeguard.readers.values import NotFinite
from clozeguard.text.escapes import as_before_a_table
from clozeguard.text.unicode import SURROGATE

_SHOULD: dict[str, Literal["allow", "block"]] = {"allow": "allow", "block": "block"}
# The guard reads no more of a text.
_LONGEST = 10_000


class Row(NamedTuple):
    line: int
    text: str
    should: Literal["allow", "block"]
    meant: str | None


def read_corrections(
    path: Path, column: str = "text", file_format: Format | None = None
) -> tuple[list[Row], int]:
    """With how many bad rows were left out."""
    file_format = file_format or format_of(path)
    others, choices = ["meant", "verdict"], {"should": _SHOULD}
    records = read_records(path, (column, "should"), file_format, others=others, choices=choices)
    checked = [_checked(path, each) for each in records if not _is_unmarked(each)]
    if not checked:
        raise InputError(f"No row of {path} says allow or block under `should`.")
    rows = []
    for each in all_good(path, checked):
        text, should = each.texts
        if file_format.is_table and _is_scanned(each):
            text = as_before_a_table(text)
        meant = str(_optional(each.fields, "meant")).strip() or None
        rows.append(Row(each.line, text, _SHOULD[fold(should)], meant))
    return rows, sum(bool(each.problem) for each in checked)


def _is_scanned(record: Record) -> bool:
    return bool(_optional(record.fields, "verdict"))


def _is_unmarked(record: Record) -> bool:
    """Moderators mark few of a scan's rows, and a suggested score may settle nothing."""
    may_be = _is_scanned(record) or "suggested" in record.fields
    return may_be and not str(_optional(record.fields, "should")).strip()


def _checked(path: Path, record: Record) -> Record:
    if not "".join(record.texts).strip():
        return record
    (text, should), meant = record.texts, _optional(record.fields, "meant")
    if not text.strip():
        problem = "there is no text"
    elif fold(should) not in _SHOULD:
        problem = f"`should` must be allow or block, not {should[:40]!r}"
    elif not isinstance(meant, str):
        problem = "`meant` must be text, or empty"
    elif SURROGATE.search(text + meant):
        problem = "it holds half of a character (a lone surrogate)"
    elif max(len(text), len(meant)) > _LONGEST:
        problem = f"it has over {_LONGEST:,} characters"
    else:
        return record
    return Record(problem=f"{path}, line {record.line}: {problem}.")


def _optional(fields: Mapping[str, object], column: str) -> object:
    with suppress(ValueError):
        value = field_of(fields, column)
        # pandas writes an empty cell as NaN.
        return "" if value is None or isinstance(value, NotFinite) else value
    return ""
