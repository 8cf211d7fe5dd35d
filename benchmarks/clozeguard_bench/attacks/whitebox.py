"""The gray-box paper's white-box attack (its Eq. 2 and 3)."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from clozeguard.text.unicode import in_case_of
from clozeguard_bench.attacks.graybox import noise, numpy_chance
from clozeguard_export.attacks.trial import WON, Changes, Trial

if TYPE_CHECKING:
    from clozeguard_bench.attacks.gradients import Gradients


def whitebox(
    trial: Trial, gradients: "Gradients", most_words: int, radius: float | None = None
) -> Changes | None:
    steps = islice(perturbations(trial, gradients, radius), most_words)
    return next((changes for changes in steps if trial.judge(changes) == WON), None)


def perturbations(
    trial: Trial, gradients: "Gradients", radius: float | None = None
) -> Iterator[Changes]:
    """The text with one word changed, then two, and so on, all from one gradient.

    With a `radius`, a word's vector is moved that far at random instead.
    """
    ids, space, chance = trial.reading.ids, gradients.space, numpy_chance(trial)
    by_token = gradients.of(ids)[: len(ids)]
    pulls = np.einsum("tw,tw->t", by_token, gradients.table[list(ids)])
    # Punctuation that is attached to a word shares its tokens.
    tokens = {
        index: word.tokens
        for index, span in enumerate(trial.spans)
        for word in trial.reading.words
        if word.start <= span.start() < word.end and (radius is None or span[0] in space)
    }
    changes: dict[int, str] = {}
    for index in sorted(tokens, key=lambda index: pulls[tokens[index]].sum()):
        word = trial.words[index]
        if radius is None:
            pull = gradients.embeddings @ by_token[tokens[index]].sum(axis=0)
            other = space.words[np.where(pull > 0, pull, np.inf).argmin()]
        else:
            point = space.of([word])
            [other] = space.nearest(point + noise(chance, point.shape, radius))
        if other != word.lower():
            changes[index] = in_case_of(word, other)
        yield dict(changes)
