"""JSON that is not one object a line: an array, or objects that are indented."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain

from clozeguard.errors import InputError
from clozeguard.readers.lines import LONGEST_LINE
from clozeguard.readers.tables import fold

_LONGEST_DOCUMENT = 100_000_000
_AS_LINES = "Save it with one object a line, as `jq -c '.{}[]'` does."
_GAP = re.compile(r"[\s,]*")
_OPENS_AN_ARRAY = re.compile(r'\s*\[\s*(?:[{"\]]|$)')
_DECODER = json.JSONDecoder()

Rows = Iterator[tuple[int, str]]
"""Each one's line, and its source."""


def split_document(
    name: str, lines: Iterator[str], columns: Sequence[str]
) -> tuple[Rows, Iterator[str]]:
    """The rows of such a file, or else its lines. The first line tells, so no pipe is held up."""
    head = []
    for line in lines:
        head.append(line)
        if line.strip():
            break
    first = "".join(head[-1:]).strip()
    if not (_OPENS_AN_ARRAY.match(first) or first.endswith(("{", "["))):
        _refuse_wrapper(name, first, columns)
        return iter(()), chain(head, lines)
    pieces, size = [], 0
    for line in chain(head, lines):
        pieces.append(line)
        if len(line) >= LONGEST_LINE or (size := size + len(line)) > _LONGEST_DOCUMENT:
            raise InputError(f"{name} is too large to read as one piece. {_AS_LINES.format('')}")
    return iter(list(_rows(name, "".join(pieces), columns))), iter(())


def _rows(name: str, content: str, columns: Sequence[str]) -> Rows:
    line, counted, at, is_in_array = 1, 0, 0, False
    while (at := _after_gap(content, at)) < len(content):
        line, counted = line + content.count("\n", counted, at), at
        if content[at] == "[]"[is_in_array]:
            at, is_in_array = at + 1, not is_in_array
            continue
        try:
            value, end = _DECODER.raw_decode(content, at)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is nested too deeply, or a number is too long")
            where = getattr(error, "lineno", line)
            raise InputError(f"{name}, line {where}: not valid JSON ({cause}).") from error
        source, at = content[at:end], end
        if not is_in_array:
            _refuse_wrapper(name, source, columns)
        is_bare_text = isinstance(value, str) and len(columns) == 1
        yield line, f"{{{json.dumps(columns[0])}: {source}}}" if is_bare_text else source
    if is_in_array:
        raise InputError(f"{name} ends before its array does, so it may have been cut short.")


def _after_gap(content: str, at: int) -> int:
    gap = _GAP.match(content, at)
    return gap.end() if gap else at


def _refuse_wrapper(name: str, source: str, columns: Sequence[str]) -> None:
    """As in a chat's export, where one field has all the messages."""
    try:
        value = json.loads(source)
    except (ValueError, RecursionError):
        return
    if not isinstance(value, dict) or fold(columns[0]) in map(fold, value):
        return
    if field := _field_with_rows(value, fold(columns[0])):
        raise InputError(
            f"{name} is one JSON object, with its rows under {field!r}. "
            f"Give those alone. {_AS_LINES.format(field)}"
        )


def _field_with_rows(value: dict[str, object], column: str) -> str | None:
    for field, own in value.items():
        rows = own if isinstance(own, list) else []
        if any(isinstance(row, dict) and column in map(fold, row) for row in rows):
            return field
        if isinstance(own, dict) and (inner := _field_with_rows(own, column)):
            return f"{field}.{inner}"
    return None
