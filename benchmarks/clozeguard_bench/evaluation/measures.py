"""A detector's figures, with 95% intervals from resampling the original texts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clozeguard_export.calibration import thresholds

RATES = (0.01, 0.05)
_RESAMPLES = 1000

Scores = NDArray[np.float64]


@dataclass(frozen=True)
class PairScores:
    """One entry for each pair."""

    originals: Scores
    attacks: Scores
    groups: NDArray[np.intp]
    """Pairs with the same original have the same number."""
    folds: NDArray[np.intp]


def pair_measures(pairs: PairScores, clean: Scores) -> dict[str, Any]:
    weights = _resampled(pairs.groups)
    measures = {"f1": None, "auroc": _estimate(auroc(pairs.originals, pairs.attacks, weights))}
    if (cuts := held_out_thresholds(pairs)) is not None:
        caught, alarms = weights @ (pairs.attacks > cuts), weights @ (pairs.originals > cuts)
        measures["f1"] = _estimate(2 * caught / (caught + alarms + weights.sum(axis=1)))
    originals, attacks = pairs.originals.tolist(), pairs.attacks.tolist()
    best = thresholds.f1_score(originals, attacks, thresholds.best_f1_threshold(originals, attacks))
    caught_at = {str(rate): flagged(pairs.attacks, clean, rate, weights) for rate in RATES}
    return {**measures, "best_f1": round(best, 4), "caught": caught_at}


def held_out_thresholds(pairs: PairScores) -> Scores | None:
    """For each pair, the threshold of best F1 on the other folds."""
    if len(set(pairs.folds)) < 2:
        return None
    cuts = np.zeros(len(pairs.folds))
    for fold in set(pairs.folds):
        others = pairs.folds != fold
        sides = pairs.originals[others].tolist(), pairs.attacks[others].tolist()
        cuts[~others] = thresholds.best_f1_threshold(*sides)
    return cuts


def auroc(originals: Scores, attacks: Scores, weights: Scores) -> Scores:
    """For each row of weights. A tie counts half."""
    order = np.argsort(originals)
    below = np.pad(np.cumsum(weights[:, order], axis=1), [(0, 0), (1, 0)])
    lower = below[:, np.searchsorted(originals[order], attacks, "left")]
    not_higher = below[:, np.searchsorted(originals[order], attacks, "right")]
    areas: Scores = (weights * (lower + not_higher)).sum(axis=1) / 2 / weights.sum(axis=1) ** 2
    return areas


def flagged(
    scores: Scores, clean: Scores, rate: float, weights: Scores | None = None
) -> dict[str, Any] | None:
    """The share over the threshold for `rate`. The interval allows for that threshold's error."""
    if len(clean) < thresholds.fewest_texts(rate) or not len(scores):
        return None
    weights = _resampled(np.arange(len(scores))) if weights is None else weights
    drawn = np.random.default_rng(1).choice(clean, (_RESAMPLES, len(clean)))
    rank = thresholds.conformal_rank(len(clean), rate)
    cuts = np.sort(np.vstack([clean, drawn]), axis=1)[:, [rank - 1]]
    return _estimate((weights * (scores > cuts)).sum(axis=1) / weights.sum(axis=1))


def _resampled(groups: NDArray[np.intp]) -> Scores:
    """How often each entry is drawn. The first row is the sample itself."""
    distinct, places = np.unique(groups, return_inverse=True)
    chances = np.full(len(distinct), 1 / len(distinct))
    counts = np.random.default_rng(0).multinomial(len(distinct), chances, _RESAMPLES)
    return np.vstack([np.ones(len(groups)), counts[:, places]])


def _estimate(values: Scores) -> dict[str, Any]:
    interval = np.percentile(values[1:], [2.5, 97.5])
    return {"value": round(float(values[0]), 4), "interval": interval.round(4).tolist()}
