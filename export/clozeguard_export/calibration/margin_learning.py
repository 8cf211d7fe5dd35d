"""Fits the paper's MLP and XGBoost on the margins of refills, and turns them into plain numbers."""

import json
import warnings
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from xgboost import XGBClassifier

from clozeguard.bundle import Evidence, Scored
from clozeguard.bundle import margin_classifier as stored
from clozeguard.bundle.margin_classifier import MarginClassifier, Perceptron, Scorer, Split, Trees
from clozeguard.guard.case import Case
from clozeguard.paper import refill_margins
from clozeguard.text.fingerprints import digest
from clozeguard_export.calibration.evidence import check_enough_pairs
from clozeguard_export.calibration.folds import FOLDS, folds_of
from clozeguard_export.measures import Pair

_MOST_MARGINS = 512
_HIDDEN_LAYERS = (32, 16)


def fit_scorer(
    scorer: Scorer, pairs: Sequence[Pair], cases: Mapping[str, Case]
) -> tuple[MarginClassifier, Evidence]:
    """The evidence gives each text the score of a classifier that was fitted without it."""
    check_enough_pairs(pairs)
    margins, folds = {text: refill_margins(cases[text]) for text in chain(*pairs)}, folds_of(pairs)

    def fit(without: int | None) -> MarginClassifier:
        rows = [margins[text] for pair in pairs if folds[pair[0]] != without for text in pair]
        return fit_margin_classifier(scorer, rows, [False, True] * (len(rows) // 2))

    def held_out(original: str, text: str) -> Scored:
        score, found = others[folds[original]](margins[text]), cases[text].detection
        return Scored(digest(text), score, str(found.label), found.word_count)

    others = list(map(fit, range(FOLDS)))
    return fit(None), Evidence(
        originals=[held_out(original, original) for original, _ in pairs],
        attacks=[held_out(*pair) for pair in pairs],
        fitted=[held_out(original, original) for original in folds],
    )


def fit_margin_classifier(
    scorer: Scorer, margins: Sequence[Sequence[float]], is_attack: Sequence[bool]
) -> MarginClassifier:
    width = min(max(map(len, margins)), _MOST_MARGINS)
    table = np.array([stored.feature_row(each, width, scorer.is_sorted) for each in margins])
    if scorer in (Scorer.MLP, Scorer.MLP_SORTED):
        model: Perceptron | Trees = as_perceptron(new_mlp(), table, is_attack)
    else:
        model = as_trees(new_xgboost(), table, is_attack)
    return MarginClassifier(width, scorer.is_sorted, model)


def new_mlp() -> Any:
    return MLPClassifier(
        _HIDDEN_LAYERS, alpha=0.1, learning_rate_init=0.01, max_iter=100, random_state=0
    )


def new_xgboost() -> Any:
    return XGBClassifier(n_estimators=60, max_depth=3, learning_rate=0.1, base_score=0.5, n_jobs=1)


def as_perceptron(mlp: Any, table: NDArray[np.float32], is_attack: Sequence[bool]) -> Perceptron:
    # Most margins and all padding are near 1, so it learns on their distance from that.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mlp.fit(table - 1, is_attack)
    biases = [mlp.intercepts_[0] - mlp.coefs_[0].sum(axis=0), *mlp.intercepts_[1:]]
    layers = zip(mlp.coefs_, biases, strict=True)
    return Perceptron([stored.Layer(weights.T.tolist(), bias.tolist()) for weights, bias in layers])


def as_trees(xgboost: Any, table: NDArray[np.float32], is_attack: Sequence[bool]) -> Trees:
    saved = json.loads(xgboost.fit(table, is_attack).get_booster().save_raw("json"))
    return Trees(
        [_node(tree, 0) for tree in saved["learner"]["gradient_booster"]["model"]["trees"]]
    )


def _node(tree: dict[str, Any], index: int) -> Split | float:
    # XGBoost compares in float32, and keeps a leaf's value where a split's cut would be.
    value = float(np.float32(tree["split_conditions"][index]))
    if tree["left_children"][index] < 0:
        return value
    below, otherwise = (
        _node(tree, tree[side][index]) for side in ("left_children", "right_children")
    )
    return Split(tree["split_indices"][index], value, below, otherwise)
