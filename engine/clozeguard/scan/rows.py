"""A row of a scan's output: the input's columns, then the detection."""

import csv
import io
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import islice

from clozeguard.detection import Detection
from clozeguard.readers import Format, Record
from clozeguard.readers.tables import fold
from clozeguard.scan.checkpoint import FORMAT_VERSION
from clozeguard.text.escapes import as_before_a_table, for_a_table

# Data sets nearly always have a label of their own.
_RENAMED = {"label": "predicted_label", "labels": "predicted_labels"}
# A file is no stream of requests, and must come out the same each time.
_LEFT_OUT = ("probing", "elapsed_ms")
_JSON_COLUMNS = (
    *(
        _RENAMED.get(each.name, each.name)
        for each in fields(Detection)
        if each.name not in _LEFT_OUT
    ),
    "problem",
)
TABLE_COLUMNS = (
    "verdict", "reason", "predicted_label", "confidence", "original_label", "score",
    "threshold", "keywords", "truncated", "problem", "repaired_text", "language", "action",
    "explanation", "unread_language",
)  # fmt: skip
# An output that was begun in an earlier format keeps its columns.
_FIRST_FORMAT = {"repaired_text": 2} | dict.fromkeys(
    ["language", "second_try", "action", "explanation"], 3
)
# Only a table lacked this in format 3.
_FIRST_FORMAT |= {"unread_language": 4, "exit_layer": 5}
_LONGEST_CELL = 2**31 - 1
# Earlier formats passed on an input's column of this name, so ours gives way to one.
_SECOND_NAMES = {"language": "detected_language"}


Findings = dict[str, object]


class JsonRows:
    header = b""

    def __init__(self, version: int = FORMAT_VERSION) -> None:
        self._added = columns_in(4 if version == 3 else max(version, 2), _JSON_COLUMNS)

    def decode(self, lines: Iterable[bytes]) -> Iterator[Findings]:
        """Our own columns of each row, which are its last."""
        return (_last(self._added, list(json.loads(line).values())) for line in lines)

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

    def decode(self, lines: Iterable[bytes]) -> Iterator[Findings]:
        return (_last(self._added, row) for row in islice(self._values(lines), 1, None))

    def _values(self, lines: Iterable[bytes]) -> Iterator[Sequence[object]]:
        return map(json.loads, lines)

    def _line(self, values: list[object]) -> bytes:
        return json.dumps(values).encode() + b"\n"


class TableRows(ValueRows):
    def __init__(
        self, file_format: Format, input_columns: Collection[str], version: int = FORMAT_VERSION
    ) -> None:
        self._delimiter = "\t" if file_format is Format.TSV else ","
        super().__init__(input_columns, version)

    def _values(self, lines: Iterable[bytes]) -> Iterator[Sequence[object]]:
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        rows = csv.reader(map(bytes.decode, lines), delimiter=self._delimiter)
        return (list(map(as_before_a_table, row)) for row in rows)

    def _line(self, values: list[object]) -> bytes:
        line = io.StringIO()
        writer = csv.writer(line, delimiter=self._delimiter, quoting=csv.QUOTE_ALL)
        writer.writerow(for_a_table(as_text(each)) for each in values)
        return line.getvalue().encode(errors="backslashreplace")


def as_text(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def columns_in(version: int, columns: Sequence[str] = TABLE_COLUMNS) -> list[str]:
    return [name for name in columns if _FIRST_FORMAT.get(name, 1) <= version]


def _last(names: Sequence[str], values: Sequence[object]) -> Findings:
    return dict(zip(names, values[-len(names) :], strict=True))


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
