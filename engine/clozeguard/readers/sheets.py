"""The rows of an Excel workbook."""

import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from clozeguard.errors import InputError, needs_extra
from clozeguard.readers.lines import LONGEST_LINE
from clozeguard.readers.tables import HEADER_WITHIN_LINES, distinct_names, fold, header_among
from clozeguard.readers.values import TypedRow, plain, reading

logger = logging.getLogger("clozeguard")

# Only what a writer has to escape. openpyxl has already undone the escape of any other such text.
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|D[89A-F][0-9A-F]{2}|FFF[EF])_", re.IGNORECASE)


def sheet_rows(path: Path, columns: Sequence[str], title: str | None = None) -> Iterator[TypedRow]:
    """Of the one sheet that has these columns. A formula gives the value that was saved with it."""
    with needs_extra("files"):
        import openpyxl

    with reading(path, "an xlsx workbook"), ExitStack() as opened:

        def open_book(data_only: bool) -> Any:
            file = opened.enter_context(path.open("rb"))
            with warnings.catch_warnings(action="ignore"):
                book = openpyxl.load_workbook(file, read_only=True, data_only=data_only)
            for each in book.worksheets:
                # Some programs write a wrong size, and the rows past it would be lost.
                each.reset_dimensions()
            return opened.enter_context(closing(book))

        @cache
        def as_typed() -> Iterator[tuple[int, Any]]:
            return enumerate(open_book(False)[sheet.title].iter_rows(), start=1)

        sheet, line, header = _sheet_with(path, open_book(True).worksheets, columns, title)
        for number, saved in islice(enumerate(sheet.iter_rows(), start=1), line, None):
            cells = [_value(cell.value) for cell in saved]
            formulas = {}
            if doubtful := [at for at, cell in enumerate(saved) if _may_lack_its_value(cell)]:
                typed = next(row for own, row in as_typed() if own == number)
                formulas = {at: typed[at].value for at in doubtful if typed[at].data_type == "f"}
            if row := _row(number, header, cells, formulas, columns):
                yield row


def _row(
    number: int,
    header: list[str],
    cells: list[object],
    formulas: dict[int, Any],
    columns: Sequence[str],
) -> TypedRow | None:
    cells += [None] * (len(header) - len(cells))
    own, problem = [*header, *[""] * (len(cells) - len(header))], None
    for at, formula in formulas.items():
        is_text = fold(own[at]) in map(fold, columns)
        if is_text or cells[at] is None:
            cells[at] = _value(getattr(formula, "text", formula))
        if is_text:
            problem = "the text was saved as a formula, and has no value; save it as text"
    for at, cell in enumerate(cells):
        if isinstance(cell, str) and len(cell) > LONGEST_LINE:
            cells[at], problem = cell[:LONGEST_LINE], f"a cell of over {LONGEST_LINE:,} characters"
    is_repeat = header[1:] and list(map(fold, _as_text(cells))) == list(map(fold, header))
    if is_repeat or not "".join(_as_text(cells)).strip():
        return None
    filled = zip(distinct_names(own), own, cells, strict=True)
    named = {name: cell for name, given, cell in filled if given or cell is not None}
    return TypedRow(number, named, problem)


def _may_lack_its_value(cell: Any) -> bool:
    """A text that starts with = becomes a formula, whose value is none, 0 or an error."""
    is_stored = hasattr(cell, "row")
    return is_stored and (cell.data_type == "e" or (cell.data_type == "n" and not cell.value))


def _value(value: object) -> object:
    if not (isinstance(value, str) and "_x" in value):
        return plain(value)
    units = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), value)
    # An emoji may be escaped as its two halves.
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _sheet_with(
    path: Path, sheets: Sequence[Any], columns: Sequence[str], title: str | None
) -> tuple[Any, int, list[str]]:
    found, titles = {}, [sheet.title for sheet in sheets]
    if title is not None and fold(title) not in map(fold, titles):
        raise InputError(f"{path} has no sheet {title!r}. It has: {', '.join(titles)}.")
    for sheet in (each for each in sheets if title is None or fold(each.title) == fold(title)):
        top = islice(sheet.iter_rows(values_only=True), HEADER_WITHIN_LINES)
        try:
            header = header_among(list(enumerate(map(_as_text, top), start=1)), columns)
        except ValueError as error:
            raise InputError(f"{path}, sheet {sheet.title!r}: {error}.") from error
        if header:
            found[sheet] = header
    wanted = " and ".join(map(repr, columns))
    if not found:
        raise InputError(
            f"{path}: no sheet has a header that names {wanted}. Name the column with --column."
        )
    sheet, *others = [each for each in found if each.sheet_state == "visible"] or found
    if others:
        listed = " and ".join(repr(each.title) for each in (sheet, *others))
        raise InputError(
            f"{path}: the sheets {listed} each have {wanted}. "
            "Save one by itself, or give 'detect' its name with --sheet."
        )
    if len(found) > 1:
        logger.warning("%s: only the sheet %r is read, and no hidden one.", path, sheet.title)
    line, cells = found[sheet]
    if line > 1:
        logger.warning("%s: the header is row %d, so all above it is taken as a title.", path, line)
    return sheet, line, cells


def _as_text(values: Sequence[object]) -> list[str]:
    return ["" if each is None else str(each) for each in values]
