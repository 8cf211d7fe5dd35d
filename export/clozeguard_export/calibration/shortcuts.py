"""Fits the heads by which a harmless text leaves the classifier early. It takes no labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clozeguard.bundle.shortcut import WIDE_MARGIN, Shortcut
from clozeguard.models import Blocking, Logits

MOST_LOST = 1 / 200
"""Of the texts that the classifier would block."""

_FEWEST_BLOCKED, _HELD_OUT_EVERY = 100, 4
# In standard deviations of a head's error: the least by which an estimate must clear the boundary.
_LEAST_CLEARANCE = 3.5
_LEAST_SAVING = 0.1
# Times the number of features.
_PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)

Floats = NDArray[np.float64]


class Summarised(NamedTuple):
    logits: Logits
    summaries: NDArray[np.float32]
    """At each exit."""


class NoShortcutError(Exception):
    """Why every text will run every layer."""


def fit_shortcut(texts: Sequence[Summarised], rule: Blocking, layers: Sequence[int]) -> Shortcut:
    """No two texts may be near-copies. `layers` are those of the exits."""
    held_out = texts[::_HELD_OUT_EVERY]
    fitted = [each for at, each in enumerate(texts) if at % _HELD_OUT_EVERY]
    targets = np.array([[rule.lead(each.logits), *each.logits] for each in fitted], np.float64)
    if (count := sum(rule.blocks(each.logits) for each in fitted)) < _FEWEST_BLOCKED:
        raise NoShortcutError(
            f"it learns from {_FEWEST_BLOCKED} blocked texts or more, and there were {count}"
        )
    heads = [
        _ridge(np.array([each.summaries[at] for each in fitted], np.float64), targets)
        for at in range(len(layers))
    ]
    weights, biases, left_out = map(np.array, zip(*heads, strict=True))
    cuts = _cuts(left_out, targets[:, 0])
    shortcut = Shortcut(weights.astype("<f2").tobytes(), biases.tolist(), cuts.tolist())
    _check(shortcut, held_out, rule, layers)
    return shortcut


def _ridge(features: Floats, targets: Floats) -> tuple[Floats, Floats, Floats]:
    """The weights and biases, and each text's first target as estimated without that text."""
    centre, spread, means = features.mean(0), features.std(0) + 1e-6, targets.mean(0)
    scaled, centred = (features - centre) / spread, targets - means
    # There are more features than texts, so it is solved in the space of the texts.
    values, vectors = np.linalg.eigh(scaled @ scaled.T)
    squares, projected = np.square(vectors), vectors.T @ centred

    def errors_left_out(penalty: float) -> Floats:
        kept = values / (values + penalty)
        residuals = centred[:, 0] - vectors @ (kept * projected[:, 0])
        errors: Floats = residuals / (1 - 1 / len(values) - squares @ kept)
        return errors

    penalties = (each * features.shape[1] for each in _PENALTIES)
    penalty = min(penalties, key=lambda each: float(errors_left_out(each).std()))
    dual = vectors @ (projected / (values + penalty)[:, None])
    weights = (dual.T @ scaled / spread).astype(np.float16).astype(np.float64)
    return weights, means - weights @ centre, targets[:, 0] - errors_left_out(penalty)


def _cuts(estimates: Floats, leads: Floats) -> Floats:
    """As many deviations below the boundary at every exit, for half the loss that is allowed."""
    deviations = (estimates - leads).std(axis=1) + 1e-6
    blocked = estimates[:, leads >= 0]
    clearances = np.where(blocked < -WIDE_MARGIN, -blocked / deviations[:, None], 0).max(axis=0)
    rank = max(int((len(clearances) + 1) * MOST_LOST / 2), 1)
    clearance = max(float(np.sort(clearances)[-rank]), _LEAST_CLEARANCE)
    cuts: Floats = -np.maximum(clearance * deviations, WIDE_MARGIN)
    return cuts


def _check(
    shortcut: Shortcut, texts: Sequence[Summarised], rule: Blocking, layers: Sequence[int]
) -> None:
    def exit_layer(text: Summarised) -> int | None:
        leads = (shortcut.estimates(*each)[0] for each in enumerate(text.summaries))
        leaving = zip(layers, leads, shortcut.cuts, strict=True)
        return next((layer for layer, lead, cut in leaving if lead < cut), None)

    exits = list(map(exit_layer, texts))
    blocked = [own for own, text in zip(exits, texts, strict=True) if rule.blocks(text.logits)]
    if (lost := sum(map(bool, blocked))) >= MOST_LOST * len(blocked):
        raise NoShortcutError(f"it lost {lost} of {len(blocked)} blocks among held-out texts")
    depth = layers[-1] + 1
    if (saving := 1 - np.mean([own or depth for own in exits]) / depth) < _LEAST_SAVING:
        raise NoShortcutError(f"it would save only {saving:.0%} of the layers")
