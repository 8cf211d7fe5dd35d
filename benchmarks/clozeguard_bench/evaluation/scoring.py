"""From what a detector observed to its scores. What it learns, it learns from other folds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from operator import itemgetter
from statistics import mean
from typing import Any

import numpy as np

from clozeguard_bench.evaluation.detectors import Method, Numbers, Observation
from clozeguard_bench.evaluation.measures import RATES, PairScores, Scores, flagged, pair_measures
from clozeguard_bench.evaluation.texts import POOLED, SortedTexts
from clozeguard_export.calibration.folds import FOLDS
from clozeguard_export.measures import Pair, counted_score

# The score of a text, given the ordinary text that it was made from.
Score = Callable[[str, str], float]


@dataclass(frozen=True)
class DetectorScores:
    pairs: dict[str, PairScores]
    """By file, and pooled."""
    clean: Scores
    typos: Scores

    def measures(self) -> dict[str, Any]:
        return {
            "typos_flagged": {str(rate): flagged(self.typos, self.clean, rate) for rate in RATES},
            "attacks": {name: pair_measures(each, self.clean) for name, each in self.pairs.items()},
        }


def score_texts(
    method: Method, observed: Mapping[str, Observation], texts: SortedTexts
) -> DetectorScores:
    scorers = [_scorer(method, observed, texts, fold) for fold in range(FOLDS)]

    attacks = {attack for _, attack in texts.every_pair}

    def score(original: str, text: str) -> float:
        if text in texts.blocked:
            return 0.0
        numbers = observed[text].numbers
        own = scorers[texts.folds[original]](numbers) if len(numbers) else None
        return counted_score(own, text in attacks)

    typos = (each for each in texts.typos.items() if each[0] not in texts.blocked)
    groups = {POOLED: texts.every_pair, **texts.pairs}
    return DetectorScores(
        {
            name: pair_scores(texts.contrasts(pairs), score, texts.folds)
            for name, pairs in groups.items()
        },
        np.array([score(text, text) for text in texts.clean if text not in texts.blocked]),
        np.array([score(text, typo) for typo, text in typos]),
    )


def pair_scores(pairs: Sequence[Pair], score: Score, folds: Mapping[str, int]) -> PairScores:
    numbers = {text: number for number, text in enumerate(folds)}
    return PairScores(
        np.array([score(original, original) for original, _ in pairs]),
        np.array([score(*pair) for pair in pairs]),
        np.array([numbers[original] for original, _ in pairs]),
        np.array([folds[original] for original, _ in pairs]),
    )


def mean_queries(observations: Sequence[Observation]) -> dict[str, float] | None:
    sent = [asdict(each.queries) for each in observations if each.queries]
    return {kind: round(mean(each[kind] for each in sent), 2) for kind in sent[0]} if sent else None


def _scorer(
    method: Method, observed: Mapping[str, Observation], texts: SortedTexts, fold: int
) -> Callable[[Numbers], float]:
    if method.learn is None:
        return itemgetter(0)
    others = [pair for pair in texts.contrasts(texts.every_pair) if texts.folds[pair[0]] != fold]
    rows = [observed[text].numbers for text in chain(*others)]
    return method.learn(rows, [False, True] * len(others))
