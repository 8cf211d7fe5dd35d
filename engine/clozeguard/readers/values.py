"""What the readers of Parquet files and workbooks share. They need the `files` extra."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, time
from pathlib import Path
from typing import NamedTuple

from clozeguard.errors import ClozeguardError, InputError


class TypedRow(NamedTuple):
    number: int
    """From 1."""
    cells: dict[str, object]
    problem: str | None = None


class NotFinite(str):
    """A number such as 1e999 or NaN, as a string: JSON has no other way to hold it."""


class Moment(str):
    """A date or a time in ISO's form, which a workbook can be given back as it was."""

    value: date | time


def plain(value: object) -> object:
    """As JSON can hold it."""
    if isinstance(value, Mapping):
        return {str(name): plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, date | time):
        (moment := Moment(value.isoformat())).value = value
        return moment
    if isinstance(value, float):
        return value if math.isfinite(value) else NotFinite(value)
    return value if isinstance(value, str | int | None) else str(value)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except ClozeguardError:
        raise
    except Exception as error:  # Each layer under these libraries raises errors of its own.
        cause = " ".join(str(getattr(error, "strerror", None) or error).split()).rstrip(".")
        raise InputError(f"Cannot read {path} as {kind}: {cause}.") from error
