"""The shapes in which people's classifiers give their probabilities."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clozeguard.errors import InputError, ModelError

ROUNDING = 0.02
"""How far from 1 the probabilities of a softmax may add up."""

# fastText adds 1e-5 to every probability, and leaves out labels that have less.
_MOST_CHANCE, _LEFT_OUT = 1.001, 0.001


def rows_of(answer: Any, count: int) -> list[Any]:
    """One for each of so many texts."""
    rows = without_arrays(answer)
    if isinstance(rows, Mapping):
        # Detoxify gives a list for each label.
        columns = list(map(without_arrays, rows.values()))
        if all(isinstance(each, list | tuple) and len(each) == count for each in columns):
            rows = [dict(zip(rows, own, strict=True)) for own in zip(*columns, strict=True)]
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Collection):
        raise ModelError(f"The classifier gave a {type(answer).__name__}, not a list of rows.")
    if len(rows) != count:
        raise ModelError(f"The classifier gave {len(rows)} rows for {count} texts.")
    return list(rows)


def without_arrays(value: Any) -> Any:
    # Arrays and tensors of every library have this, wherever their memory is.
    return value.tolist() if hasattr(value, "tolist") else value


def by_name(row: Any) -> dict[str, Any] | None:
    """Where a row names its labels: as a mapping, or as transformers' pipelines do."""
    if isinstance(row, Mapping) and not _is_scored_label(row):
        return {str(label): chance for label, chance in row.items()}
    scored = [row] if isinstance(row, Mapping) else row
    if isinstance(scored, list) and scored and all(map(_is_scored_label, scored)):
        return {str(each["label"]): each["score"] for each in scored}
    return None


def probabilities_in(
    rows: Sequence[Any], labels: Sequence[str], block: Collection[str] = ()
) -> NDArray[np.float64]:
    try:
        listed = [_in_order(row, labels) for row in rows]
        chances = np.array(listed, np.float64).reshape(len(rows), -1)
        if (chances.shape[1], len(labels)) == (1, 2):
            chances = _with_its_complement(chances, labels, block)
        chances = chances.reshape(len(rows), len(labels))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError):
        raise ModelError(
            f"The classifier did not give a probability for each of: {', '.join(labels)}."
        ) from None
    if not np.isfinite(chances).all():
        raise ModelError("The classifier gave NaN or infinity.")
    if chances.min() < 0 or chances.max() > _MOST_CHANCE:
        raise ModelError("The classifier gave numbers outside 0 to 1. Return probabilities.")
    return chances


def refuse_top_label(row: Any) -> None:
    scored = row if isinstance(row, list) else [row]
    if len(scored) == 1 and _is_scored_label(scored[0]):
        raise InputError(
            "The classifier gives only its top label, and the guard needs every label's "
            "probability. For a transformers pipeline, pass top_k=None."
        )


def _in_order(row: Any, labels: Sequence[str]) -> Any:
    if (named := by_name(row)) is None:
        return row
    if labels[1:]:
        refuse_top_label(row)
    if named.keys() < set(labels) and abs(sum(named.values()) - 1) < _LEFT_OUT:
        return [named.get(label, 0) for label in labels]
    return [named[label] for label in labels]


def _with_its_complement(
    chances: NDArray[np.float64], labels: Sequence[str], block: Collection[str]
) -> NDArray[np.float64]:
    """A lone chance is the second label's, as in scikit-learn."""
    if labels[0] in block:
        raise InputError(
            f"The classifier gives one chance for each text, which could be that of {labels[0]!r} "
            f"or of {labels[1]!r}. Name its label last, or return both chances."
        )
    return np.hstack([1 - chances, chances])


def _is_scored_label(value: Any) -> bool:
    return (
        isinstance(value, Mapping)
        and "score" in value
        and isinstance(value.get("label"), str | int)
    )
