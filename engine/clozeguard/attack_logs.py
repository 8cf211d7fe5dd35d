"""Reads the pairs in a CSV log of TextAttack's."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator

_COLUMNS = ("original_text", "perturbed_text", "result_type")
_RESULTS = ("successful", "failed", "skipped", "maximized")
_DELIMITERS = ",;\t"
_MARKED = re.compile(r"\[\[([^\[\]]*)\]\]")
# It stands for a line break, and so also parts the named fields of a sentence pair.
_SPLIT = "<SPLIT>"
_NEXT_FIELD = re.compile(rf"{_SPLIT}\[\[\[\[\w+\]\]\]\]: ")


def logged_pairs(lines: Iterable[str], left_out: Counter[str]) -> Iterator[tuple[str, str]]:
    """Yield the successful attacks, and count the other rows. A bad file raises ValueError."""
    remaining = iter(lines)
    above, header, delimiter = _find_header(remaining)
    places = [header.index(column) for column in _COLUMNS]
    reader = csv.reader(remaining, delimiter=delimiter, strict=True)
    strays: list[int] = []
    try:
        for row in reader:
            number = above + reader.line_num
            if not any(cell.strip() for cell in row) or _names(row) == header:
                continue
            result = row[places[-1]].strip().lower() if len(row) == len(header) else None
            if result not in _RESULTS:
                strays.append(number)
                continue
            if strays:
                raise ValueError(f"line {strays[0]}: not a result with {len(header)} fields")
            original, attacked = row[places[0]], row[places[1]]
            if _NEXT_FIELD.search(original):
                raise ValueError(f"line {number}: a sentence pair, and only single texts are read")
            if result == "successful":
                yield _plain(original), _plain(attacked)
            else:
                left_out[f"attacks that TextAttack logged as {result}"] += 1
    except csv.Error as error:
        raise ValueError(f"line {above + reader.line_num}: not valid CSV ({error})") from error
    if strays:
        # People paste the console's summary there.
        left_out[f"lines at the end that are not results, from line {strays[0]}"] += len(strays)


def _find_header(lines: Iterator[str]) -> tuple[int, list[str], str]:
    for number, line in enumerate(lines, start=1):
        for delimiter in _DELIMITERS:
            header = _names(name.strip('"\r\n ') for name in line.split(delimiter))
            if set(_COLUMNS) <= set(header):
                return number, header, delimiter
    raise ValueError(f"not a TextAttack log, as no line names the columns {', '.join(_COLUMNS)}")


def _names(cells: Iterable[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _plain(text: str) -> str:
    return _MARKED.sub(r"\1", text).replace(_SPLIT, "\n")
