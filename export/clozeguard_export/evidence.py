"""What calibration keeps of each text."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from clozeguard import Detection
from clozeguard.calibration import Scored

Item = TypeVar("Item")
Pair = tuple[str, str]
# Wraps items, given their number and a description, to show how far a job is.
Progress = Callable[[Iterable[Item], int, str], Iterable[Item]]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:12]


def scored(text: str, detection: Detection) -> Scored | None:
    if detection.score is None or detection.label is None:
        return None
    return Scored(digest(text), detection.score, detection.label, detection.word_count)


def usable_pairs(
    pairs: Sequence[Pair], labels: Mapping[str, str | None], left_out: Counter[str]
) -> list[Pair]:
    """Those that fool this classifier. An unchecked text has no label."""
    usable = []
    for original, attack in pairs:
        if labels[original] is None or labels[attack] is None:
            left_out["pairs with an unchecked text"] += 1
        elif labels[original] == labels[attack]:
            left_out["pairs whose attack does not change this classifier's label"] += 1
        else:
            usable.append((original, attack))
    return usable


def scores(rows: Iterable[Scored]) -> list[float]:
    return [row.score for row in rows]
