"""The rows of a Parquet file."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from clozeguard.errors import InputError, needs_extra
from clozeguard.readers.tables import fold
from clozeguard.readers.values import TypedRow, plain, reading

BATCH_ROWS = 16
"""Few, since any row may be large. The file's own sizes count a repeated value only once."""


def parquet_rows(path: Path, needed: Collection[str] | None = None) -> Iterator[TypedRow]:
    """Columns that are not `needed` are never decoded, and are given as None."""
    with _opened(path) as file:
        names, number = file.schema_arrow.names, 0
        wanted = [name for name in names if needed is None or fold(name) in map(fold, needed)]
        for batch in file.iter_batches(BATCH_ROWS, columns=wanted or names[:1], use_threads=False):
            columns = dict(zip(batch.schema.names, map(_values, batch.columns), strict=True))
            for at in range(len(batch)):
                cells = {name: columns[name][at] if name in columns else None for name in names}
                yield TypedRow(number := number + 1, cells)


def parquet_batches(path: Path) -> Iterator[Any]:
    with _opened(path) as file:
        yield from file.iter_batches(BATCH_ROWS, use_threads=False)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with needs_extra("files"):
        from pyarrow import parquet

    with reading(path, "Parquet"), path.open("rb") as stored:
        file = parquet.ParquetFile(stored, pre_buffer=False, buffer_size=1 << 20)
        if len(set(names := file.schema_arrow.names)) < len(names):
            raise InputError(f"{path} has two columns of the same name.")
        yield file


def _values(column: Any) -> list[object]:
    with suppress(ValueError, OverflowError):
        return list(map(plain, column.to_pylist()))
    return [_value(column[at : at + 1]) for at in range(len(column))]


def _value(cell: Any) -> object:
    """Python has no nanoseconds, no year 0, and no string that is not Unicode."""
    try:
        return plain(cell[0].as_py())
    except UnicodeDecodeError:
        kind = "binary"
    except (ValueError, OverflowError):
        kind = "string"
    with suppress(ValueError, NotImplementedError):
        return plain(cell.cast(kind)[0].as_py())
    return " ".join(cell.to_string(window=len(cell) + 1_000_000).split())
