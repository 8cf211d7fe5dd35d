"""Reads texts from plain-text and JSONL files. Every command goes through here."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from clozeguard.attack_logs import logged_pairs
from clozeguard.errors import InputError

STDIN = Path("-")

_JSONL_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_TABLE_SUFFIXES = {".csv", ".tsv", ".xls", ".xlsx"}
# Undecodable bytes arrive as these surrogates, and UTF-16 shows itself by its zero bytes.
_NOT_UTF8 = re.compile("[\x00\udc80-\udcff]")


class Format(StrEnum):
    TEXT = "text"
    JSONL = "jsonl"


@dataclass(frozen=True)
class Record:
    """One row: its texts, or else what is wrong with it."""

    texts: tuple[str, ...] = ()
    problem: str | None = None


def read_records(
    path: Path, columns: Sequence[str] = ("text",), file_format: Format | None = None
) -> Iterator[Record]:
    """Yield each line of a text file, or the named fields of each row of a JSONL file."""
    file_format = file_format or _format_of(path)
    name = "stdin" if path == STDIN else path
    for number, line in enumerate(_lines(path), start=1):
        # Joining saved files leaves a byte-order mark in the middle too.
        line = line.removeprefix("\ufeff").removesuffix("\n")
        try:
            if _NOT_UTF8.search(line):
                raise ValueError("not UTF-8 text; save the file as UTF-8")
            if file_format is Format.TEXT:
                yield Record((line.rstrip(),))
            elif line.strip():
                yield Record(_fields(line, columns))
        except ValueError as error:
            yield Record(problem=f"{name}, line {number}: {error}.")


def read_rows(
    path: Path, columns: Sequence[str] = ("text",), file_format: Format | None = None
) -> list[tuple[str, ...]]:
    """Every row that is not blank. For jobs whose result one bad row would spoil."""
    rows = []
    for record in read_records(path, columns, file_format):
        if record.problem:
            raise InputError(record.problem)
        if any(text.strip() for text in record.texts):
            rows.append(record.texts)
    if not rows:
        raise InputError(f"{path} holds no text.")
    return rows


def read_texts(path: Path, column: str = "text", file_format: Format | None = None) -> list[str]:
    return [text for (text,) in read_rows(path, (column,), file_format)]


def read_pairs(path: Path, left_out: Counter[str] | None = None) -> list[tuple[str, str]]:
    """Original texts with the attacks made from them, from JSONL or a CSV log of TextAttack's.

    `left_out` counts the rows of a log that hold no pair, by cause.
    """
    if path.suffix.lower() not in (".csv", ".tsv"):
        rows = read_rows(path, ("original", "adversarial"), Format.JSONL)
        return [(original, adversarial) for original, adversarial in rows]
    lines = [line.removeprefix("\ufeff") for line in _lines(path)]
    if any(map(_NOT_UTF8.search, lines)):
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    try:
        pairs = list(logged_pairs(lines, Counter() if left_out is None else left_out))
    except ValueError as error:
        raise InputError(f"{path}, {error}.") from error
    if not pairs:
        raise InputError(f"{path} holds no successful attack.")
    return pairs


def _format_of(path: Path) -> Format:
    suffix = path.suffix.lower()
    if suffix in _TABLE_SUFFIXES:
        raise InputError(
            f"{path} looks like a table, and tables are not read. "
            "Save it as JSONL, or pass --format text if each line is one text."
        )
    return Format.JSONL if suffix in _JSONL_SUFFIXES else Format.TEXT


def _lines(path: Path) -> Iterator[str]:
    source = sys.stdin.fileno() if path == STDIN else path
    try:
        with open(
            source, encoding="utf-8", errors="surrogateescape", closefd=path != STDIN
        ) as file:
            yield from file
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _fields(line: str, columns: Sequence[str]) -> tuple[str, ...]:
    try:
        row = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"not one JSON object ({error.msg}, column {error.colno})") from error
    except RecursionError as error:
        raise ValueError("JSON nested too deeply") from error
    if not isinstance(row, dict):
        raise ValueError("not one JSON object")
    return tuple(_field(row, column) for column in columns)


def _field(row: dict[str, object], column: str) -> str:
    alike = [key for key in row if key.strip().casefold() == column.casefold()]
    if column not in row and len(alike) != 1:
        raise ValueError(f"no field {column!r} among {list(row)[:10]}")
    value = row[column if column in row else alike[0]]
    if not isinstance(value, str):
        raise ValueError(f"the field {column!r} is not a string")
    return value
