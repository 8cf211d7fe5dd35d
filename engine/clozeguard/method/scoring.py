"""The arithmetic of GradMLMD. Equation numbers are the paper's."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction

from clozeguard.bundle import Settings
from clozeguard.detection import Verdict


def keyword_count(r: float, word_count: int) -> int:
    """The ceiling of r * n, exactly: in floats, 0.28 * 25 is just over 7."""
    return math.ceil(Fraction(str(r)) * word_count)


def top_keywords(importances: Sequence[float], settings: Settings) -> list[int]:
    """Indices of the most important words, best first. Ties go to the earlier word."""
    ranked = sorted(range(len(importances)), key=lambda index: -importances[index])
    count = max(keyword_count(settings.r, len(importances)), settings.fewest_words)
    return ranked[:count][: settings.most_words]


def flip_score(flips: Iterable[int], word_count: int, k: int) -> float:
    """Eq. 3."""
    return sum(flips) / (word_count * k)


def decide(score: float, threshold: float | None) -> Verdict:
    """Eq. 4."""
    if threshold is None:
        return Verdict.UNCHECKED
    return Verdict.CLEAN if score <= threshold else Verdict.ADVERSARIAL
