"""The greedy search, and the orders in which it takes the words."""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from clozeguard.bundle.margin_classifier import sigmoid
from clozeguard_export.attacks.edits import Source
from clozeguard_export.attacks.trial import WON, Changes, Standing, Trial

# Whether the change to one word may be added to those already made.
Constraint = Callable[[Trial, Changes, int, str], bool]

# Of one word's changes that flip the label, how many are confirmed and shown to a detector.
_LOOKS = 4


def unconstrained(trial: Trial, changes: Changes, index: int, word: str) -> bool:
    return True


def greedy_search(
    trial: Trial,
    order: Sequence[int],
    candidates: Callable[[int], Sequence[str]],
    allowed: Constraint = unconstrained,
) -> Changes | None:
    """Visit each word once, and keep its change that comes nearest the goal."""
    changes: Changes = {}
    standing = Standing(math.inf, *trial.margins([changes]))
    for index in order:
        words, earlier, looks = candidates(index), changes, 0
        margins = trial.margins([{**earlier, index: word} for word in words])
        for margin, word in sorted(zip(margins, words, strict=True)):
            if looks == _LOOKS or margin >= max(standing.margin, 0):
                break
            # Only now, since a constraint may cost a model run.
            if allowed(trial, earlier, index, word):
                looks += 1
                if (reached := trial.judge(tried := {**earlier, index: word})) == WON:
                    return tried
                if reached < standing:
                    changes, standing = tried, reached
    return None


def quick(trial: Trial, *sources: Source, order: Sequence[int] | None = None) -> Changes | None:
    """With all that the sources offer. By default, first the word that is missed most."""

    def offered(word: str) -> list[str]:
        return [other for source in sources for other in source(word, trial.chance)]

    order = by_replacement(trial, "") if order is None else order
    return greedy_search(trial, order, candidates_for(trial, offered))


def candidates_for(trial: Trial, others: Callable[[str], list[str]]) -> Callable[[int], list[str]]:
    @cache
    def at(index: int) -> list[str]:
        word = trial.words[index]
        return [other for other in dict.fromkeys(others(word)) if other != word]

    return at


def by_replacement(trial: Trial, filler: str) -> list[int]:
    """First the word whose place `filler` takes with the most harm."""
    order: list[int] = np.argsort(_margins_without(trial, filler), kind="stable").tolist()
    return order


def by_gradient(trial: Trial) -> list[int]:
    """Or by leaving each word out, where the trial's victim answers with no gradient."""
    [answer] = trial.victim.answer([trial.reading])
    if (norms := answer.importances) is None:
        return by_replacement(trial, "")
    ends = [word.end for word in trial.reading.words]
    weights = [norms[min(bisect(ends, span.start()), len(ends) - 1)] for span in trial.spans]
    return sorted(range(len(weights)), key=lambda index: -weights[index])


def by_weighted_saliency(
    trial: Trial, filler: str, candidates: Callable[[int], Sequence[str]]
) -> list[int]:
    """PWWS: the softmax of the words' saliency, times the gain from each one's best swap."""
    own = sigmoid(*trial.margins([{}]))
    saliency = own - np.array(list(map(sigmoid, _margins_without(trial, filler))))
    swaps = [[{index: word} for word in candidates(index)] for index in range(len(trial.words))]
    # One large batch is faster, and the trial remembers its answers.
    trial.margins([swap for each in swaps for swap in each])
    gains = [own - min(map(sigmoid, trial.margins(each)), default=own) for each in swaps]
    order: list[int] = np.argsort(-np.exp(saliency) * gains, kind="stable").tolist()
    return order


def _margins_without(trial: Trial, filler: str) -> list[float]:
    return trial.margins([{index: filler} for index in range(len(trial.words))])
