"""Turns a finished scan into a format that cannot be written a row at a time and resumed."""

import gzip
import json
import math
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, time
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, BinaryIO

from clozeguard.errors import ClozeguardError, InputError, needs_extra
from clozeguard.readers import Format, Record
from clozeguard.readers.parquet import BATCH_ROWS, parquet_batches
from clozeguard.readers.values import Moment
from clozeguard.scan.rows import as_text

_MOST_SHEET_ROWS, _LONGEST_CELL = 1_048_575, 32_767
# Excel keeps 15 digits.
_LARGEST_EXACT = 10**15
_ROW_GROUP_BYTES, _ROWS_TO_CATEGORIES = 2_000_000, 20
_ADDED_TYPES = {
    "confidence": "double",
    "score": "double",
    "threshold": "double",
    "truncated": "bool",
    "unread_language": "bool",
}
# What XML cannot hold, and what would be mistaken for Excel's way of writing that.
_NOT_FOR_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def check_packable(path: Path, file_format: Format, rows: int, longest_cell: int) -> None:
    """Before the scan, rather than after it."""
    with needs_extra("files"):
        __import__("openpyxl" if file_format is Format.XLSX else "pyarrow")
    if file_format is Format.XLSX and (rows > _MOST_SHEET_ROWS or longest_cell > _LONGEST_CELL):
        raise InputError(
            f"Cannot write {path}: a sheet holds {_MOST_SHEET_ROWS:,} rows, and a cell "
            f"{_LONGEST_CELL:,} characters. Write Parquet or CSV."
        )


def sheet_text(value: object) -> str:
    return _NOT_FOR_XML.sub(lambda char: f"_x{ord(char[0]):04X}_", _unicode(value))


def to_gzip(spool: Path, output: BinaryIO) -> None:
    # With no name and no time, the same scan gives the same bytes.
    with spool.open("rb") as rows, gzip.GzipFile("", "wb", 6, output, mtime=0) as packed:
        shutil.copyfileobj(rows, packed)


def to_xlsx(spool: Path, output: BinaryIO, columns: Sequence[str], given: Iterable[Record]) -> None:
    """The spool has dates as text, so those are taken from the `given` records."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("verdicts")

    def cell_for(value: object, original: object) -> object:
        if isinstance(original, Moment) and _fits_a_sheet(original.value):
            return original.value
        if value is None or (isinstance(value, int | float) and abs(value) < _LARGEST_EXACT):
            return value
        cell = WriteOnlyCell(sheet, sheet_text(value))
        # Or a text that starts with = would be a formula.
        cell.data_type = "s"
        return cell

    records = chain([Record()], given, repeat(Record()))
    with _temporary_files_in(spool.with_name(f"{spool.name}.d")):
        try:
            for row, record in zip(_rows(spool), records, strict=False):
                originals = chain(map(record.fields.get, columns), repeat(None))
                sheet.append(list(map(cell_for, row, originals)))
            book.save(output)
        except ClozeguardError:
            raise
        except Exception as error:  # On a full disk, each XML library raises an error of its own.
            with suppress(Exception):
                sheet.close()
            raise OSError(None, getattr(error, "strerror", None) or str(error)) from None


def _fits_a_sheet(moment: date | time) -> bool:
    return getattr(moment, "tzinfo", None) is None and getattr(moment, "year", 1900) >= 1900


@contextmanager
def _temporary_files_in(folder: Path) -> Iterator[None]:
    """openpyxl's hold the user's rows. Beside the output, a rerun clears what a kill has left."""
    folder.mkdir(exist_ok=True)
    usual, tempfile.tempdir = tempfile.tempdir, str(folder)
    try:
        yield
    finally:
        tempfile.tempdir = usual
        for file in folder.glob("openpyxl.*"):
            file.unlink()
        folder.rmdir()


def to_parquet(
    spool: Path, output: BinaryIO, added: Sequence[str], parquet_input: Path | None
) -> None:
    """The columns of a Parquet input are copied as they are, with their types."""
    import pyarrow
    from pyarrow import parquet

    names = list(map(_unicode, next(rows := _rows(spool))))
    kinds = _kinds(islice(_rows(spool), 1, None), len(names) - len(added))
    kinds += [_ADDED_TYPES.get(name, "string") for name in added]

    def column(values: Sequence[object], kind: str) -> Any:
        own = [each if each is None or kind != "string" else _unicode(each) for each in values]
        return pyarrow.array(own, pyarrow.type_for_alias(kind))

    def batches() -> Iterator[Any]:
        for given in parquet_batches(parquet_input) if parquet_input else repeat(None):
            if not (batch := list(islice(rows, BATCH_ROWS if given is None else len(given)))):
                return
            kept = [] if given is None else given.columns
            others = list(zip(zip(*batch, strict=True), kinds, strict=True))[len(kept) :]
            yield pyarrow.record_batch([*kept, *(column(*each) for each in others)], names)

    first = next(remaining := batches())
    with parquet.ParquetWriter(output, first.schema) as writer:
        for group in _row_groups(chain([first], remaining)):
            writer.write_table(pyarrow.Table.from_batches(group))


def _row_groups(batches: Iterable[Any]) -> Iterator[list[Any]]:
    """Each batch of a categorical column brings all its categories, and each group stores them.

    So batches share one copy, and a group goes on until its rows outweigh that.
    """
    group, size, categories = list[Any](), 0, dict[int, Any]()
    for batch in batches:
        if size > _ROW_GROUP_BYTES + _ROWS_TO_CATEGORIES * sum(
            e.nbytes for e in categories.values()
        ):
            yield group
            group, size = [], 0
        columns = batch.columns
        for at, column in enumerate(columns):
            if (own := getattr(column, "dictionary", None)) is None:
                size += column.nbytes
                continue
            if at not in categories or not own.equals(categories[at]):
                categories[at], size = own, size + own.nbytes
            columns[at] = column.from_arrays(
                column.indices, categories[at], ordered=column.type.ordered, safe=False
            )
            size += column.indices.nbytes
        group.append(batch.from_arrays(columns, schema=batch.schema))
    yield group


def _kinds(rows: Iterable[Sequence[object]], count: int) -> list[str]:
    """Of the first `count` columns. One of mixed or nested values is written as text."""
    possible = [["bool", "int64", "double", "string"] for _ in range(count)]
    for row in rows:
        for kinds, value in zip(possible, row, strict=False):
            kinds[:] = (kind for kind in kinds if _holds(kind, value))
    # A column with no value at all could be anything.
    return [kinds[0] if len(kinds) < 4 else "string" for kinds in possible]


def _holds(kind: str, value: object) -> bool:
    if type(value) is int:
        return abs(value) < {"bool": 0, "int64": 2**63, "double": 2**53}.get(kind, math.inf)
    own = "bool" if isinstance(value, bool) else "double" if isinstance(value, float) else "string"
    return value is None or kind in ("string", own)


def _rows(spool: Path) -> Iterator[list[object]]:
    with spool.open("rb") as file:
        yield from map(json.loads, file)


def _unicode(value: object) -> str:
    return as_text(value).encode(errors="backslashreplace").decode()
