"""Logistic regressions, handed back as plain numbers on the features' own scales."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from clozeguard.bundle.parameters import LogisticHead

# Inverse strengths of the penalty. The probe has about as many weights as planted words.
_PROBE_C, _HEAD_C = 0.002, 0.3
# A deployer sees far more ordinary texts than attacks.
_ORDINARY_WEIGHT = 2


def fit_probe(
    table: NDArray[Any], planted: NDArray[np.bool_], emphasis: ArrayLike
) -> NDArray[np.float64]:
    """The weights, then the bias. A column with more emphasis is penalised less."""
    return _fit(table, planted, LogisticRegression(C=_PROBE_C, max_iter=1000), emphasis)


def fit_head(
    names: Sequence[str],
    rows: Sequence[Mapping[str, float]],
    is_attack: Sequence[bool],
    ordinary_weight: float = _ORDINARY_WEIGHT,
) -> LogisticHead:
    table = np.array([[row[name] for name in names] for row in rows])
    model = LogisticRegression(
        C=_HEAD_C, class_weight={False: ordinary_weight, True: 1}, max_iter=1000
    )
    *weights, bias = _fit(table, is_attack, model).tolist()
    return LogisticHead(dict(zip(names, weights, strict=True)), bias)


def _fit(
    table: NDArray[Any], targets: ArrayLike, model: Any, emphasis: ArrayLike = 1
) -> NDArray[np.float64]:
    scaler = StandardScaler()
    model.fit(scaler.fit_transform(table) * emphasis, targets)
    weights = model.coef_[0] * emphasis / scaler.scale_
    return np.append(weights, model.intercept_[0] - weights @ scaler.mean_)
