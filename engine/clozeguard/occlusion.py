"""Ranks words for a classifier that has no gradient: by what leaving each out costs it."""

from collections.abc import Callable, Sequence

import numpy as np

from clozeguard.victim import Reading, TokenIds

# With a cap, a text longer than this is first narrowed down to its weightiest stretches.
_MOST_SINGLE_WORDS = 24
_STRETCHES, _STRETCHES_KEPT = 8, 3


def occlusion_importances(
    reading: Reading, margin_drops: Callable[[list[TokenIds]], Sequence[float]], capped: bool
) -> list[float]:
    """A word that was never left out by itself gets minus infinity."""

    def drops(groups: Sequence[Sequence[int]]) -> Sequence[float]:
        return margin_drops([_without(reading, group) for group in groups])

    candidates = list(range(len(reading.words)))
    while capped and len(candidates) > _MOST_SINGLE_WORDS:
        stretches = [part.tolist() for part in np.array_split(candidates, _STRETCHES)]
        weightiest = np.argsort(np.negative(drops(stretches)), kind="stable")[:_STRETCHES_KEPT]
        candidates = [index for place in sorted(weightiest) for index in stretches[place]]
    importances = np.full(len(reading.words), -np.inf)
    importances[candidates] = drops([[index] for index in candidates])
    return list(map(float, importances))


def _without(reading: Reading, word_indices: Sequence[int]) -> TokenIds:
    kept = np.ones(len(reading.ids), bool)
    for index in word_indices:
        kept[reading.words[index].tokens] = False
    return tuple(np.compress(kept, reading.ids).tolist())
