"""F1 against r, k and the oracle's gamma, from each word's flips. No model runs here."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import mean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clozeguard.paper import flip_score, gradmlmd, keyword_count, rank
from clozeguard_bench.evaluation.baselines import GAMMA
from clozeguard_bench.evaluation.subject import K, R, Subject
from clozeguard_export.measures import Pair

_SHARES = [tenths / 10 for tenths in range(1, 11)]


class WordFlips(NamedTuple):
    flips: NDArray[np.bool_]
    """A row for each keyword, most important first, and a column for each refill."""
    word_count: int

    def score(self, r: float, k: int) -> float:
        kept = self.flips[: keyword_count(r, self.word_count), :k]
        return flip_score(kept.sum(axis=1).tolist(), self.word_count, k)

    def oracle_keywords(self, gamma: int) -> NDArray[np.bool_]:
        keywords: NDArray[np.bool_] = self.flips[:, :K].sum(axis=1) > gamma
        return keywords

    def oracle_score(self, gamma: int) -> float:
        kept = self.flips[self.oracle_keywords(gamma), :K]
        return flip_score(kept.sum(axis=1).tolist(), self.word_count, K)


def word_flips(subject: Subject, most_r: float, most_k: int) -> WordFlips:
    case = subject.examine(partial(gradmlmd, ranker=partial(rank, r=most_r)), most_r, most_k)
    flips = [
        [case.rule.flips(case.own_logits, logits) for _, logits in each.refills]
        for each in case.suspects
    ]
    return WordFlips(np.array(flips), case.detection.word_count)


def sweep(
    table: Mapping[str, WordFlips],
    pairs: Sequence[Pair],
    most_r: float,
    most_k: int,
    measure: Callable[[dict[str, float]], dict[str, Any]],
) -> dict[str, Any]:
    """`measure` gives the figures for a score of each text."""

    def at(r: float, k: int) -> dict[str, Any]:
        return {"r": r, "k": k, **measure({text: row.score(r, k) for text, row in table.items()})}

    def oracle(gamma: int) -> dict[str, Any]:
        scores = {text: row.oracle_score(gamma) for text, row in table.items()}
        sides = [[table[text] for text in side] for side in zip(*pairs, strict=True)]
        return {"gamma": gamma, **measure(scores), **_non_keywords(sides, gamma)}

    return {
        "r": [at(r, K) for r in _SHARES if r <= most_r],
        "k": [at(R, k) for k in range(1, most_k + 1)],
        "gamma": [oracle(gamma) for gamma in range(K)] if most_r == 1 else [],
        "paper_gamma": GAMMA,
    }


def _non_keywords(sides: list[list[WordFlips]], gamma: int) -> dict[str, float | None]:
    """As in the paper, each is the lower of the means over originals and over attacks."""
    shares, overlaps = [], []
    for side in sides:
        spared = [~row.oracle_keywords(gamma) for row in side]
        skipped = [each[keyword_count(R, len(each)) :] for each in spared]
        shares.append(mean(float(each.mean()) for each in spared))
        if found := [float(each.mean()) for each in skipped if len(each)]:
            overlaps.append(mean(found))
    return {"non_keyword_share": min(shares), "overlap_with_gradient": min(overlaps, default=None)}
