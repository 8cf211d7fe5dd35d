"""A row of a scan's output: the input's columns, then the detection."""

import csv
import io
import json
import re
from collections.abc import Collection, Sequence
from dataclasses import fields

from clozeguard.detection import Detection
from clozeguard.escapes import printable
from clozeguard.readers import Format, Record
from clozeguard.readers.tables import fold
from clozeguard.scan.checkpoint import FORMAT_VERSION

# Data sets nearly always have a label of their own.
_RENAMED = {"label": "predicted_label", "labels": "predicted_labels"}
# A file is no stream of requests, so it has no `probing`.
_JSON_COLUMNS = (
    *(_RENAMED.get(each.name, each.name) for each in fields(Detection) if each.name != "probing"),
    "problem",
)
TABLE_COLUMNS = (
    "verdict", "reason", "predicted_label", "confidence", "original_label", "score",
    "threshold", "keywords", "truncated", "problem", "repaired_text", "language", "action",
    "explanation",
)  # fmt: skip
# An output that was begun in an earlier format keeps its columns.
_FIRST_FORMAT = {"repaired_text": 2} | dict.fromkeys(
    ["language", "unread_language", "second_try", "action", "explanation"], 3
)
# Earlier formats passed on an input's column of this name, so ours gives way to one.
_SECOND_NAMES = {"language": "detected_language"}
# Spreadsheets look past blanks, and some take the full-width signs too.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# Tables get printed, and these would steer the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
_NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?")


class JsonRows:
    header = b""

    def __init__(self, version: int = FORMAT_VERSION) -> None:
        self._added = columns_in(max(version, 2), _JSON_COLUMNS)

    def encode(self, record: Record, detection: Detection) -> bytes:
        names = _header(record.fields, self._added)
        values = [*record.fields.values(), *map(_findings(record, detection).get, self._added)]
        return json.dumps(dict(zip(names, values, strict=True))).encode() + b"\n"


class ValueRows:
    """A table's rows as JSON arrays, which keep their types until they are packed."""

    def __init__(self, input_columns: Collection[str], version: int = FORMAT_VERSION) -> None:
        self._own, self._added = input_columns, columns_in(version)
        self.header = self._line([*_header(input_columns, self._added)])

    def encode(self, record: Record, detection: Detection) -> bytes:
        found = _findings(record, detection)
        found["keywords"] = " ".join(keyword.word for keyword in detection.keywords)
        return self._line([*map(record.fields.get, self._own), *map(found.get, self._added)])

    def _line(self, values: list[object]) -> bytes:
        return json.dumps(values).encode() + b"\n"


class TableRows(ValueRows):
    def __init__(
        self, file_format: Format, input_columns: Collection[str], version: int = FORMAT_VERSION
    ) -> None:
        self._delimiter = "\t" if file_format is Format.TSV else ","
        super().__init__(input_columns, version)

    def _line(self, values: list[object]) -> bytes:
        line = io.StringIO()
        writer = csv.writer(line, delimiter=self._delimiter, quoting=csv.QUOTE_ALL)
        writer.writerow(map(_cell, values))
        return line.getvalue().encode(errors="backslashreplace")


def as_text(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def columns_in(version: int, columns: Sequence[str] = TABLE_COLUMNS) -> list[str]:
    return [name for name in columns if _FIRST_FORMAT.get(name, 1) <= version]


def _header(input_columns: Collection[str], added: Sequence[str]) -> list[str]:
    theirs = set(map(fold, input_columns))
    ours = [_SECOND_NAMES.get(name, name) if name in theirs else name for name in added]
    return [*(kept_name(name, input_columns, ours) for name in input_columns), *ours]


def kept_name(name: str, input_columns: Collection[str], added: Collection[str]) -> str:
    """The added columns never give way: a row must not bring its own verdict."""
    if fold(name) not in added:
        return name
    while (name := f"input_{name}") in input_columns:
        pass
    return name


def _findings(record: Record, detection: Detection) -> dict[str, object]:
    found = {_RENAMED.get(name, name): value for name, value in detection.to_dict().items()}
    return {**found, "problem": record.problem}


def _cell(value: object) -> str:
    text = _CONTROL.sub(lambda char: printable(char[0]), as_text(value))
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
