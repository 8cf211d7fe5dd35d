"""Reads texts from files of every format. Every command goes through here."""

import json
import logging
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from clozeguard.errors import InputError
from clozeguard.readers import attack_logs
from clozeguard.readers.documents import split_document
from clozeguard.readers.formats import Format, format_of
from clozeguard.readers.lines import LONGEST_LINE, name_of, read_lines
from clozeguard.readers.parquet import parquet_rows
from clozeguard.readers.sheets import sheet_rows
from clozeguard.readers.tables import Choices, Row, Table, fold
from clozeguard.readers.values import NotFinite, TypedRow

logger = logging.getLogger("clozeguard")

UNREAD = "unread"
"""The field that keeps a row which could not be split into its own."""

_PAIR = ("original", "adversarial")
# Undecodable bytes arrive as these surrogates.
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_MOST_PROBLEMS_SHOWN = 5


@dataclass(frozen=True)
class Record:
    """One row: its texts, or else what is wrong with it."""

    texts: tuple[str, ...] = ()
    problem: str | None = None
    fields: Mapping[str, object] = field(default_factory=dict)
    """All of the row's columns."""
    line: int = 0


def read_records(
    path: Path,
    columns: Sequence[str] = ("text",),
    file_format: Format | None = None,
    *,
    others: Collection[str] | None = None,
    sheet: str | None = None,
    choices: Choices | None = None,
) -> Iterator[Record]:
    """Yield each line of a text file, or the named columns of each row of any other.

    Where `others` names all the further columns that are needed, the rest may come as None.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give its files one at a time.")
    file_format = file_format or format_of(path)
    if sheet is not None and file_format is not Format.XLSX:
        raise InputError(f"{name_of(path)} is no xlsx workbook, so it has no --sheet.")
    if file_format is Format.TEXT and columns[1:]:
        raise InputError(f"{name_of(path)} is plain text, which has no columns. Give JSONL or CSV.")
    if file_format.is_table:
        yield from _table_records(path, _open_table(path, columns, choices=choices))
        return
    if file_format.is_binary:
        needed = None if others is None else [*columns, *others]
        is_sheet = file_format is Format.XLSX
        rows = sheet_rows(path, columns, sheet) if is_sheet else parquet_rows(path, needed)
        yield from (_typed_record(path, row, columns, is_sheet) for row in rows)
        return
    lines = read_lines(path)
    if file_format is Format.JSONL:
        rows_of_document, lines = split_document(name_of(path), lines, columns)
        for number, source in rows_of_document:
            problem = _unreadable(source)
            yield (
                _bad(path, number, problem, {UNREAD: source})
                if problem
                else _json_record(path, number, source, columns)
            )
    for number, line in enumerate(lines, start=1):
        line = line.removesuffix("\n")
        if problem := _unreadable(line):
            yield _bad(path, number, problem, {UNREAD: line})
        elif file_format is Format.TEXT:
            yield Record((line.rstrip(),), fields={columns[0]: line.rstrip()}, line=number)
        elif line.strip():
            yield _json_record(path, number, line, columns)


def read_texts(path: Path, column: str = "text", file_format: Format | None = None) -> list[str]:
    records = read_records(path, (column,), file_format, others=())
    return [each.texts[0] for each in all_good(path, records)]


def read_pairs(path: Path, left_out: Counter[str] | None = None) -> list[tuple[str, str]]:
    """Original texts with the attacks made from them, from JSONL, a table, or TextAttack's log.

    `left_out` counts the rows of a log that hold no pair, by cause.
    """
    if not (found := format_of(path)).is_table:
        records = read_records(path, _PAIR, found if found.is_binary else Format.JSONL)
    elif (table := _open_table(path, _PAIR, attack_logs.COLUMNS)).layout == _PAIR:
        records = _table_records(path, table)
    else:
        return _logged_pairs(path, table, Counter() if left_out is None else left_out)
    return [(each.texts[0], each.texts[1]) for each in all_good(path, records)]


def all_good(path: Path, records: Iterable[Record]) -> list[Record]:
    """Every row that is not blank. Bad ones are named and left out, unless there is no other."""
    good, problems = [], []
    for record in records:
        if record.problem:
            problems.append(record.problem)
        elif any(text.strip() for text in record.texts):
            good.append(record)
    if not good:
        raise InputError(problems[0] if problems else f"{path} holds no text.")
    for problem in problems[:_MOST_PROBLEMS_SHOWN]:
        logger.warning("%s", problem)
    if problems:
        total = len(good) + len(problems)
        logger.warning("Left out %d of the %d rows of %s.", len(problems), total, name_of(path))
    return good


def with_column(path: Path, records: Iterable[Record], column: str) -> Iterator[Record]:
    """A row that lacks it is bad. It may hold any kind of value, or none."""
    for record in records:
        try:
            if not record.problem:
                field_of(record.fields, column)
            yield record
        except ValueError as error:
            yield _bad(path, record.line, str(error), record.fields)


def field_of(row: Mapping[str, object], column: str) -> object:
    """In any letter case, unless that is ambiguous."""
    alike = [key for key in row if fold(key) == fold(column)]
    if column not in row and len(alike) != 1:
        raise ValueError(f"no field {column!r} among {list(row)[:10]}")
    return row[column if column in row else alike[0]]


def _open_table(path: Path, *layouts: Sequence[str], choices: Choices | None = None) -> Table:
    lines = read_lines(path, is_table=True)
    if problem := _not_text(first := next(lines, "")):
        raise InputError(f"{name_of(path)}, line 1: {problem}.")
    try:
        table = Table(chain([first], lines), *layouts, choices=choices)
    except ValueError as error:
        hint = " Name the column with --column." if len(layouts[0]) == 1 else ""
        raise InputError(f"{name_of(path)}: {error}.{hint}") from error
    if table.title_lines:
        numbers = ", ".join(map(str, table.title_lines))
        logger.warning(
            "%s, line %s: above the header, so taken as a title.", name_of(path), numbers
        )
    return table


def _unreadable(source: str) -> str | None:
    if len(source) >= LONGEST_LINE:
        return f"over {LONGEST_LINE:,} characters"
    return _not_text(source)


def _not_text(source: str) -> str | None:
    if _NOT_UTF8.search(source):
        return "not UTF-8 text; save the file as UTF-8"
    if "\0" in source:
        return "it has a NUL character; if the file is UTF-16, save the file as UTF-8"
    return None


def _rows(path: Path, table: Table) -> Iterator[Row]:
    try:
        for row in table:
            yield row._replace(problem=_unreadable(row.source) or row.problem)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{name_of(path)}: {error}.") from error
    if lines := table.first_doubtful_row:
        logger.warning(
            "%s, %s: in quotes, so taken as one row, as are any others like them.",
            name_of(path),
            lines,
        )


def _typed_record(path: Path, row: TypedRow, columns: Sequence[str], is_sheet: bool) -> Record:
    number, cells, problem = row
    try:
        values = [field_of(cells, column) for column in columns]
        # A sheet takes a text such as 42 for a number.
        texts = (
            ["" if each is None else str(each) for each in values]
            if is_sheet
            else [_text(cells, column) for column in columns]
        )
    except ValueError as error:
        problem = str(error)
    if problem:
        return Record(problem=f"{path}, row {number}: {problem}.", fields=cells, line=number)
    return Record(tuple(texts), None, cells, number)


def _logged_pairs(path: Path, table: Table, left_out: Counter[str]) -> list[tuple[str, str]]:
    try:
        pairs = list(attack_logs.logged_pairs(_rows(path, table), left_out))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path}, {error}.") from error
    if not pairs:
        raise InputError(f"{path} holds no successful attack.")
    return pairs


def _table_records(path: Path, table: Table) -> Iterator[Record]:
    for line, cells, source, problem in _rows(path, table):
        if problem:
            yield _bad(path, line, problem, cells or {UNREAD: source.removesuffix("\n")})
        else:
            texts = tuple(str(field_of(cells, column)) for column in table.layout)
            yield Record(texts, fields=cells, line=line)


def _json_record(path: Path, number: int, line: str, columns: Sequence[str]) -> Record:
    fields: Mapping[str, object] = {UNREAD: line}
    try:
        fields = _json_object(line)
        return Record(tuple(_text(fields, column) for column in columns), None, fields, number)
    except ValueError as error:
        return _bad(path, number, str(error), fields)


def _json_object(line: str) -> dict[str, object]:
    try:
        row = json.loads(line, parse_float=_finite_or_spelt, parse_constant=NotFinite)
    except json.JSONDecodeError as error:
        raise ValueError(f"not one JSON object ({error.msg}, column {error.colno})") from error
    except RecursionError as error:
        raise ValueError("JSON nested too deeply") from error
    if not isinstance(row, dict):
        raise ValueError("not one JSON object")
    return row


def _finite_or_spelt(written: str) -> float | str:
    return number if math.isfinite(number := float(written)) else NotFinite(written)


def _text(row: Mapping[str, object], column: str) -> str:
    if not isinstance(value := field_of(row, column), str) or isinstance(value, NotFinite):
        raise ValueError(f"the field {column!r} is not a string")
    return value


def _bad(path: Path, line: int, cause: str, fields: Mapping[str, object]) -> Record:
    return Record(problem=f"{name_of(path)}, line {line}: {cause}.", fields=fields, line=line)
