"""Finds the header and the rows of a CSV or TSV file, as people save them."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

# Past this, a cell that happens to hold a column's name is likelier data than a header.
_HEADER_WITHIN_LINES = 20
_DELIMITERS = ",;\t"
# A file of one column has no delimiter, and its commas are often left unquoted.
_NO_DELIMITER = "\x1f"
# It bounds the memory that a quote which is never closed can take.
_MOST_CELL_CHARACTERS = 10_000_000


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    source: str
    """The row as it stands in the file."""
    problem: str | None = None


class Table:
    """The first line that names all the columns of one of the `layouts` is the header."""

    def __init__(self, lines: Iterable[str], *layouts: Sequence[str]) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), _MOST_CELL_CHARACTERS))
        remaining = enumerate(lines, start=1)
        top = list(islice(remaining, _HEADER_WITHIN_LINES))
        header = _find_header(top, layouts)
        self.layout = header.layout
        self.title_lines = [number for number, line in top[: header.line - 1] if _has_cells(line)]
        self._header = header
        self._names = _distinct_names(header.cells)
        self._lines = chain(top[header.line :], remaining)

    def __iter__(self) -> Iterator[Row]:
        header = _folded(self._header.cells)
        named = max(place for place, name in enumerate(header, start=1) if name)
        for line, source, cells in self._split():
            if isinstance(cells, csv.Error):
                yield Row(line, {}, source, f"not valid CSV ({cells}); check its quotes")
            # Joining files repeats their header.
            elif not "".join(cells).strip() or (named > 1 and _folded(cells) == header):
                continue
            elif len(cells) < named or "".join(cells[len(header) :]).strip():
                problem = f"{len(cells)} cells where the header has {named}; check its quotes"
                yield Row(line, {}, source, problem)
            else:
                filled = zip(self._names, header, cells, strict=False)
                yield Row(line, {name: cell for name, own, cell in filled if own or cell}, source)

    def _split(self) -> Iterator[tuple[int, str, list[str] | csv.Error]]:
        taken: list[tuple[int, str]] = []
        put_back: list[tuple[int, str]] = []

        def feed() -> Iterator[str]:
            while numbered := put_back.pop() if put_back else next(self._lines, None):
                taken.append(numbered)
                yield numbered[1]

        while True:
            taken.clear()
            try:
                cells = next(_reader(feed(), self._header.delimiter), None)
            except csv.Error as error:
                # A stray quote must not take the rows below it along.
                put_back.extend(reversed(taken[1:]))
                yield *taken[0], error
                continue
            if cells is None:
                return
            yield taken[0][0], "".join(line for _, line in taken), cells


def fold(name: str) -> str:
    """Column names that fold alike are the same."""
    return name.strip().casefold()


class _Header(NamedTuple):
    line: int
    cells: list[str]
    delimiter: str
    layout: Sequence[str]


def _find_header(top: list[tuple[int, str]], layouts: Sequence[Sequence[str]]) -> _Header:
    filled = [(number, line) for number, line in top if _has_cells(line)]
    found = [
        _Header(number, cells, delimiter, layout)
        for number, line in filled
        for delimiter in (_NO_DELIMITER, *_DELIMITERS)
        for cells in [next(_reader([line], delimiter, strict=False))]
        for layout in layouts
        if set(_folded(layout)) <= set(_folded(cells))
    ]
    if not found:
        wanted = " or ".join(" and ".join(map(repr, layout)) for layout in layouts)
        starts = f"it starts with {filled[0][1].strip()[:80]!r}" if filled else "it is empty"
        raise ValueError(f"no header names {wanted} in its first lines ({starts})")
    header = found[0]
    below = next((number for number, _ in filled if number > header.line), None)
    if sum(map(bool, header.cells)) == 1 and any(
        other.line == below and sum(map(bool, other.cells)) > 1 for other in found
    ):
        raise ValueError(f"line {header.line} and line {below} could each be the header")
    for name in header.layout:
        if _folded(header.cells).count(fold(name)) > 1:
            raise ValueError(f"line {header.line} names the column {name!r} more than once")
    return header


def _reader(lines: Iterable[str], delimiter: str, strict: bool = True) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _has_cells(line: str) -> bool:
    return bool(line.strip(f'{_DELIMITERS}" \n'))


def _folded(names: Iterable[str]) -> list[str]:
    return list(map(fold, names))


def _distinct_names(header: list[str]) -> list[str]:
    names: list[str] = []
    for place, cell in enumerate(header, start=1):
        name = cell.strip()
        while not name or name in names:
            name = f"{name} (column {place})".strip()
        names.append(name)
    return names
