"""Picks the pairs out of a CSV log of TextAttack's."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from clozeguard.readers.tables import Row, fold

COLUMNS = ("original_text", "perturbed_text", "result_type")

_RESULTS = ("successful", "failed", "skipped", "maximized")
_MARKED = re.compile(r"\[\[([^\[\]]*)\]\]")
# It stands for a line break, and so also parts the named fields of a sentence pair.
_SPLIT = "<SPLIT>"
_NEXT_FIELD = re.compile(rf"{_SPLIT}\[\[\[\[\w+\]\]\]\]: ")


def logged_pairs(rows: Iterable[Row], left_out: Counter[str]) -> Iterator[tuple[str, str]]:
    """Yield the successful attacks, and count the other rows. A bad file raises ValueError."""
    strays: list[Row] = []
    for row in rows:
        cells = {fold(name): cell for name, cell in row.cells.items()}
        original, attacked, result = (cells.get(column, "") for column in COLUMNS)
        # Marked words show a damaged result, which is no pasted remark.
        if row.problem and (cells or _MARKED.search(row.source)):
            raise ValueError(f"line {row.line}: {row.problem}")
        if fold(result) not in _RESULTS:
            strays.append(row)
            continue
        if strays:
            cause = strays[0].problem or f"its result_type is none of {', '.join(_RESULTS)}"
            raise ValueError(f"line {strays[0].line}: {cause}")
        if _NEXT_FIELD.search(original):
            raise ValueError(f"line {row.line}: a sentence pair, and only single texts are read")
        if fold(result) == "successful":
            yield _plain(original), _plain(attacked)
        else:
            left_out[f"attacks that TextAttack logged as {fold(result)}"] += 1
    if strays:
        # People paste the console's summary there.
        cause = f"lines at the end that are not results, from line {strays[0].line}"
        left_out[cause] += len(strays)


def _plain(text: str) -> str:
    return _MARKED.sub(r"\1", text).replace(_SPLIT, "\n")
