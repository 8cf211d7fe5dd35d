"""A row of a scan's output: the input's columns, then the detection."""

import csv
import io
import json
import re
from collections.abc import Collection
from dataclasses import fields

from clozeguard.detection import Detection
from clozeguard.escapes import printable
from clozeguard.readers import Format, Record
from clozeguard.readers.tables import fold

# Data sets nearly always have a label of their own.
_RENAMED = {"label": "predicted_label", "labels": "predicted_labels"}
_JSON_COLUMNS = (
    *(_RENAMED.get(each.name, each.name) for each in fields(Detection) if each.name != "probing"),
    "problem",
)
TABLE_COLUMNS = (
    "verdict", "reason", "predicted_label", "confidence", "original_label", "score",
    "threshold", "keywords", "truncated", "problem", "repaired_text",
)  # fmt: skip
# Spreadsheets look past blanks, and some take the full-width signs too.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# Tables get printed, and these would steer the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
_NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?")


class JsonRows:
    header = b""

    def encode(self, record: Record, detection: Detection) -> bytes:
        own = {
            kept_name(name, record.fields, _JSON_COLUMNS): value
            for name, value in record.fields.items()
        }
        return json.dumps(own | _findings(record, detection)).encode() + b"\n"


class ValueRows:
    """A table's rows as JSON arrays, which keep their types until they are packed."""

    def __init__(self, input_columns: Collection[str], version: int = 2) -> None:
        """A table that was begun in format 1 keeps its columns."""
        self._own, self._added = input_columns, TABLE_COLUMNS if version > 1 else TABLE_COLUMNS[:-1]
        own = (kept_name(name, input_columns, self._added) for name in input_columns)
        self.header = self._line([*own, *self._added])

    def encode(self, record: Record, detection: Detection) -> bytes:
        found = _findings(record, detection)
        found["keywords"] = " ".join(keyword.word for keyword in detection.keywords)
        return self._line([*map(record.fields.get, self._own), *map(found.get, self._added)])

    def _line(self, values: list[object]) -> bytes:
        return json.dumps(values).encode() + b"\n"


class TableRows(ValueRows):
    def __init__(
        self, file_format: Format, input_columns: Collection[str], version: int = 2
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


def kept_name(name: str, input_columns: Collection[str], added: Collection[str]) -> str:
    """The added columns never give way: a row must not bring its own verdict."""
    if fold(name) not in added:
        return name
    while (name := f"input_{name}") in input_columns:
        pass
    return name


def _findings(record: Record, detection: Detection) -> dict[str, object]:
    found = {_RENAMED.get(name, name): value for name, value in detection.to_dict().items()}
    # A file is no stream of requests.
    del found["probing"]
    return {**found, "problem": record.problem}


def _cell(value: object) -> str:
    text = _CONTROL.sub(lambda char: printable(char[0]), as_text(value))
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
