"""Finds the header and the rows of a CSV or TSV file, as people save them."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, repeat
from typing import NamedTuple

# Past this, a cell that happens to hold a column's name is likelier data than a header.
HEADER_WITHIN_LINES = 20
_DELIMITERS = ",;\t"
# A file of one column has no delimiter, and its commas are often left unquoted.
_NO_DELIMITER = "\x1f"
# It bounds the memory that a quote which is never closed can take.
_MOST_CELL_CHARACTERS = 10_000_000
_MOST_LINES_IN_A_ROW = 100_000
_LONGEST_HEADER = 1_000_000
# The lines below a stray quote are read again. Beyond this, that would take quadratic time.
_MOST_READ_AGAIN = 1_000_000
_NUMBER = re.compile(r"\s*[-+]?[\d.]+\s*")


Choices = Mapping[str, Collection[str]]
"""For some columns, the only values that they take."""


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    source: str
    """The row as it stands in the file."""
    problem: str | None = None


class Table:
    """The first line that names all the columns of one of the `layouts` is the header."""

    def __init__(
        self, lines: Iterable[str], *layouts: Sequence[str], choices: Choices | None = None
    ) -> None:
        """With `choices`, a row that has one of them in place may lack its last cells."""
        csv.field_size_limit(max(csv.field_size_limit(), _MOST_CELL_CHARACTERS))
        remaining = enumerate(lines, start=1)
        top = list(islice(remaining, HEADER_WITHIN_LINES))
        header = _find_header(top, layouts)
        self.layout = header.layout
        self.title_lines = [number for number, line in top[: header.line - 1] if _has_cells(line)]
        self.first_doubtful_row = ""
        """Lines that were read as one row, and might be several."""
        self._header = header
        self._names = distinct_names(header.cells)
        places = {name: at for at, name in enumerate(_folded(header.cells))}
        self._choices = {places[fold(name)]: own for name, own in (choices or {}).items()}
        self._needed = 1 + max(places[fold(name)] for name in header.layout)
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
            elif (len(cells) < named and not self._may_be_short(cells)) or "".join(
                cells[len(header) :]
            ).strip():
                problem = f"{len(cells)} cells where the header has {named}; check its quotes"
                yield Row(line, {}, source, problem)
            else:
                filled = zip(self._names, header, chain(cells, repeat("")), strict=False)
                yield Row(line, {name: cell for name, own, cell in filled if own or cell}, source)

    def _split(self) -> Iterator[tuple[int, str, list[str] | csv.Error]]:
        taken: list[tuple[int, str]] = []
        put_back: list[tuple[int, str]] = []
        read_again = 0

        def feed() -> Iterator[str]:
            while numbered := put_back.pop() if put_back else next(self._lines, None):
                taken.append(numbered)
                if len(taken) > _MOST_LINES_IN_A_ROW:
                    raise csv.Error(f"a row of over {_MOST_LINES_IN_A_ROW:,} lines")
                yield numbered[1]

        while True:
            taken.clear()
            try:
                cells = next(_reader(feed(), self._header.delimiter), None)
                if taken[1:]:
                    self._check_one_row(taken)
            except csv.Error as error:
                read_again += len(taken) - 1
                if read_again > _MOST_READ_AGAIN + taken[0][0]:
                    raise ValueError(
                        f"line {taken[0][0]} has one of very many stray quotes"
                    ) from error
                # A stray quote must not take the rows below it along.
                put_back.extend(reversed(taken[1:]))
                yield *taken[0], self._unquoted(taken[0][1]) or error
                continue
            if cells is None:
                return
            yield taken[0][0], "".join(line for _, line in taken), cells

    def _may_be_short(self, cells: list[str]) -> bool:
        # A row that says nothing there may also end before it.
        is_unmarked = len(cells) == self._needed - 1 and len(cells) in self._choices and cells[1:]
        return bool(self._choices and (is_unmarked or self._has_its_choices(cells)))

    def _has_its_choices(self, cells: list[str]) -> bool:
        return len(cells) >= self._needed and all(
            fold(cells[at]).strip('"') in own for at, own in self._choices.items()
        )

    def _unquoted(self, line: str) -> list[str] | None:
        """Plain TSV has no quoting, so a text there may well start with a quote."""
        cells = line.removesuffix("\n").split("\t")
        is_plain = self._header.delimiter == "\t" and len(cells) == len(self._header.cells)
        return cells if is_plain else None

    def _check_one_row(self, taken: list[tuple[int, str]]) -> None:
        """Two stray quotes make one valid cell of all the rows between them."""
        delimiter, width = self._header.delimiter, len(self._header.cells)
        # A comma before a space is more likely prose.
        parting = re.escape(delimiter) + ("(?! )" if delimiter != "\t" else "")
        first, *others = rows = [re.split(parting, line) for _, line in taken if line.strip()]
        if self._choices and not all(map(self._has_its_choices, rows)):
            return
        quoted = [at for at, cell in enumerate(first) if cell.count('"') % 2]
        shapes = {
            tuple(bool(_NUMBER.fullmatch(cell)) for at, cell in enumerate(row) if at not in quoted)
            for row in rows
        }
        lines = f"lines {taken[0][0]} to {taken[-1][0]}"
        is_full = all(len(row) == width and all(map(str.strip, row)) for row in rows)
        if width > 1 and others and is_full and len(quoted) == len(shapes) == 1:
            raise csv.Error(f"{lines} look like rows of their own, but a quote joins them")
        if any(line.count(delimiter) >= width - 1 for _, line in taken[1:]):
            self.first_doubtful_row = self.first_doubtful_row or lines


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
        for cells in [_cells(line, delimiter)]
        for layout in layouts
        if set(_folded(layout)) <= set(_folded(cells))
        and _is_wider(cells, (_title_cells(own, delimiter) for at, own in filled if at < number))
    ]
    if not found:
        wanted = " or ".join(" and ".join(map(repr, layout)) for layout in layouts)
        starts = f"it starts with {filled[0][1].strip()[:80]!r}" if filled else "it is empty"
        raise ValueError(f"no header names {wanted} in its first lines ({starts})")
    return _first_unambiguous(found, [number for number, _ in filled])


def header_among(
    top: Sequence[tuple[int, list[str]]], layout: Sequence[str]
) -> tuple[int, list[str]] | None:
    """The same choice, for rows that come already split."""
    wanted = set(_folded(layout))
    found = [
        _Header(line, own, "", layout)
        for line, own in top
        if wanted <= set(_folded(own)) and _is_wider(own, (row for at, row in top if at < line))
    ]
    if not found:
        return None
    return _first_unambiguous(found, [line for line, cells in top if any(cells)])[:2]


def _is_wider(cells: list[str], above: Iterable[list[str]]) -> bool:
    """A title is narrower than its table. Under a row that is as wide, this one is data."""

    def width(row: list[str]) -> int:
        return max((place for place, cell in enumerate(row, start=1) if cell.strip()), default=0)

    # A data row may end in empty cells, and a title may stand in any one cell.
    rows = (row for row in above if sum(bool(cell.strip()) for cell in row) > 1)
    return all(width(row) < width(cells) for row in rows)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(_reader([line[:_LONGEST_HEADER].replace("\r", " ")], delimiter, False))


def _title_cells(line: str, delimiter: str) -> list[str]:
    """A title's own commas are seldom quoted. Unlike names, it has words between them."""
    cells = _cells(line, delimiter)
    is_prose = delimiter == "," and line.count(", ") == len(cells) - 1 and " " in cells[0].strip()
    return [line] if is_prose else cells


def _first_unambiguous(found: list[_Header], filled_lines: list[int]) -> _Header:
    header = found[0]
    below = next((number for number in filled_lines if number > header.line), None)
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


def distinct_names(header: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for place, cell in enumerate(header, start=1):
        name = cell.strip()
        while not name or name in names:
            name = f"{name} (column {place})".strip()
        names[name] = None
    return list(names)
