"""What calibration keeps of each text."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from clozeguard.bundle.calibration import Scored
from clozeguard.detection import Detection
from clozeguard.errors import InputError

FOLDS = 5
FEWEST_ATTACKED_TEXTS = 20

Pair = tuple[str, str]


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


def check_enough_pairs(pairs: Sequence[Pair]) -> None:
    count = len({original for original, _ in pairs})
    if count < FEWEST_ATTACKED_TEXTS:
        raise InputError(
            f"Fitting takes attacks that change the label of {FEWEST_ATTACKED_TEXTS} "
            f"texts or more, and there are {count}. Add some, or calibrate on --clean alone."
        )


def folds_by_original(pairs: Iterable[Pair], clean: Iterable[str] = ()) -> dict[str, int]:
    """A text's attacks and typos belong in its fold."""
    attacked = {original for original, _ in pairs}
    # The attacked first, so that every fold gets its share of them.
    ordinary = sorted({*attacked, *clean}, key=lambda text: (text not in attacked, digest(text)))
    return {text: index % FOLDS for index, text in enumerate(ordinary)}


def scores(rows: Iterable[Scored]) -> list[float]:
    return [row.score for row in rows]
