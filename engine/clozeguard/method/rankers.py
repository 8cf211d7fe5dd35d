"""The ways to choose which words are suspects. Each is a stage."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from clozeguard.bundle import Settings
from clozeguard.detection import Ranking
from clozeguard.method.asks import Work
from clozeguard.method.cases import Case, Suspect

# With a cap, a text longer than this is first narrowed down to its weightiest stretches.
_MOST_SINGLE_WORDS = 24
_STRETCHES, _STRETCHES_KEPT = 8, 3


def every_word(case: Case) -> None:
    case.suspects = [_suspect(case, index, None) for index in range(len(case.reading.words))]


def by_gradient(case: Case) -> None:
    assert case.answer.importances is not None
    keep_the_top_words(case, case.answer.importances, Ranking.GRADIENT)


def by_occlusion(case: Case) -> Work[None]:
    """By what leaving each out costs. A word that was never left out alone gets minus infinity."""
    words = case.reading.words

    def margin_drops(groups: Sequence[Sequence[int]]) -> Work[list[float]]:
        texts = [
            case.classifier.without(case.reading, [words[i] for i in group]) for group in groups
        ]
        answers = yield from case.classify(texts)
        return [case.margin(case.own_logits) - case.margin(logits) for logits in answers]

    candidates = list(range(len(words)))
    while case.settings.most_words is not None and len(candidates) > _MOST_SINGLE_WORDS:
        stretches = [part.tolist() for part in np.array_split(candidates, _STRETCHES)]
        drops = yield from margin_drops(stretches)
        weightiest = np.argsort(np.negative(drops), kind="stable")[:_STRETCHES_KEPT]
        candidates = [index for place in sorted(weightiest) for index in stretches[place]]
    importances = np.full(len(words), -np.inf)
    importances[candidates] = yield from margin_drops([[index] for index in candidates])
    keep_the_top_words(case, importances.tolist(), Ranking.OCCLUSION)


def keyword_count(r: float, word_count: int) -> int:
    """The ceiling of r * n, exactly: in floats, 0.28 * 25 is just over 7."""
    return math.ceil(Fraction(str(r)) * word_count)


def top_keywords(importances: Sequence[float], settings: Settings) -> list[int]:
    """Indices of the most important words, best first. Ties go to the earlier word."""
    ranked = sorted(range(len(importances)), key=lambda index: -importances[index])
    count = max(keyword_count(settings.r, len(importances)), settings.fewest_words)
    return ranked[:count][: settings.most_words]


def keep_the_top_words(case: Case, importances: list[float], by: Ranking) -> None:
    places = case.unexplained()
    chosen = [places[at] for at in top_keywords([importances[at] for at in places], case.settings)]
    case.suspects = [_suspect(case, index, importances[index]) for index in chosen]
    case.note(ranked_by=by)


def _suspect(case: Case, index: int, importance: float | None) -> Suspect:
    word = case.reading.words[index]
    return Suspect(word, case.plain_form(word), importance)
