"""What each detector reads off a text: its score, or the numbers that its learner takes."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from clozeguard.guard.parts import sigmoid
from clozeguard.profiles import PROFILES
from clozeguard.scoring import flip_score, keyword_count
from clozeguard_bench.attacks.resources import Resources
from clozeguard_bench.attacks.trial import WORD, in_case_of
from clozeguard_bench.evaluation.subject import Subject

R, K = PROFILES["gradmlmd"].r, PROFILES["gradmlmd"].k
GAMMA = 1

_GRADMASK_WORDS = 3
# FGWS calls a word rare below one of these percentiles of the vocabulary's counts.
_RARE_PERCENTILES = (0, 50, 80, 90, 95)


def confidence(subject: Subject) -> list[float]:
    return [sigmoid(-subject.margin(subject.own_logits))]


def mlmd(subject: Subject) -> list[float]:
    return _flip_score(subject, range(len(subject.words)))


def gradmlmd(subject: Subject) -> list[float]:
    return _flip_score(subject, subject.keywords(R))


def random_ranking(subject: Subject) -> list[float]:
    count = len(subject.words)
    chosen = random.Random(subject.text).sample(range(count), keyword_count(R, count))
    return _flip_score(subject, chosen)


def oracle(subject: Subject) -> list[float]:
    """Eq. 6. It must run all of MLMD to know its keywords."""
    flips = [sum(word.flips) for word in subject.refilled(range(len(subject.words)), K)]
    return [flip_score((count for count in flips if count > GAMMA), len(flips), K)]


def refill_margins(subject: Subject) -> list[float]:
    """Eq. 5, over GradMLMD's keywords."""
    return [
        each for word in subject.refilled(sorted(subject.keywords(R)), K) for each in word.margins
    ]


def gradmlmd_u(subject: Subject) -> list[float]:
    mask = subject.models.victim.mask_token
    answers = subject.replaced({index: mask} for index in subject.keywords(R))
    return [flip_score((subject.margin(each) < 0 for each in answers), len(subject.words), 1)]


def gradmask(subject: Subject) -> list[float]:
    top = subject.keywords(1)[:_GRADMASK_WORDS]
    [logits] = subject.replaced([dict.fromkeys(top, subject.models.victim.mask_token)])
    return [subject.confidence_drop(logits) ** 2]


def gradmask_u(subject: Subject) -> list[float]:
    """Each word gets the best refill that it has when it is masked alone."""
    top = subject.keywords(1)[:_GRADMASK_WORDS]
    best = {index: refills[0] for index, refills in zip(top, subject.refills(top), strict=True)}
    return [subject.confidence_drop(*subject.replaced([best])) ** 2]


def wdr_margins(subject: Subject) -> list[float]:
    unknown = subject.models.victim.unknown_token
    answers = subject.replaced({index: unknown} for index in range(len(subject.words)))
    return list(map(subject.margin, answers))


class Fgws:
    """Gives a score for each level of rarity. Other folds choose among them."""

    def __init__(self, training_texts: Iterable[str], resources: Resources) -> None:
        self._counts = Counter(
            word for text in training_texts for word in WORD.findall(text.lower())
        )
        self._levels = np.percentile([*self._counts.values()] or [0], _RARE_PERCENTILES)
        self._wordnet, self._listed = resources.wordnet, resources.listed_synonyms
        self._commonest = cache(self._find_commonest)

    def __call__(self, subject: Subject) -> list[float]:
        variants = (
            {
                index: self._mended(word, math.ceil(level))
                for index, word in enumerate(subject.words)
            }
            for level in self._levels
        )
        scores = [max(0.0, subject.confidence_drop(each)) for each in subject.replaced(variants)]
        # Once its level is chosen, it sends one variant.
        subject.bill.rows = set(list(subject.bill.rows - {subject.reading.ids})[:1])
        return scores

    def _mended(self, word: str, rare_below: int) -> str:
        def mend(part: str) -> str:
            is_rare = self._counts[part.lower()] < rare_below
            return in_case_of(part, self._commonest(part.lower())) if is_rare else part

        return WORD.sub(lambda part: mend(part[0]), word)

    def _find_commonest(self, word: str) -> str:
        choices = [word, *self._wordnet.synonyms(word), *self._listed.get(word, [])]
        return max(choices, key=self._counts.__getitem__)


def _flip_score(subject: Subject, indices: Sequence[int]) -> list[float]:
    flips = (sum(word.flips) for word in subject.refilled(indices, K))
    return [flip_score(flips, len(subject.words), K)]
