"""What each detector reads off a text: its score, or the numbers that its learner takes."""

import math
import random
from collections import Counter
from collections.abc import Iterable
from functools import cache, partial

import numpy as np

from clozeguard import Queries, paper
from clozeguard.bundle.margin_classifier import sigmoid
from clozeguard.guard.case import Case
from clozeguard.paper import Ranker, every_word, flip_score, keyword_count
from clozeguard.text.unicode import in_case_of
from clozeguard_bench.attacks.resources import Resources
from clozeguard_bench.evaluation.subject import K, Subject
from clozeguard_export.attacks.trial import WORD

GAMMA = 1

_GRADMASK_WORDS = 3
# FGWS calls a word rare below one of these percentiles of the vocabulary's counts.
_RARE_PERCENTILES = (0, 50, 80, 90, 95)


def confidence(subject: Subject) -> list[float]:
    case = subject.labelled()
    return [sigmoid(-case.margin(case.own_logits))]


def gradmlmd(subject: Subject, ranker: Ranker | None = None) -> list[float]:
    case = subject.examine(partial(paper.gradmlmd, ranker=ranker), gradient=ranker is None)
    return [case.detection.score or 0.0]


def at_random(case: Case) -> None:
    every_word(case)
    count = keyword_count(case.components.settings.r, len(case.suspects))
    case.suspects = random.Random(case.written).sample(case.suspects, count)


def oracle(subject: Subject) -> list[float]:
    """Eq. 6. It must run all of MLMD to know its keywords."""
    gradmlmd(subject, every_word)
    flips = [word.flips for word in subject.case.detection.keywords]
    return [flip_score((count for count in flips if count > GAMMA), len(flips), K)]


def refill_margins(subject: Subject) -> list[float]:
    return paper.refill_margins(subject.examine(paper.gradmlmd))


def gradmlmd_u(subject: Subject) -> list[float]:
    case, mask = subject.ranked(), subject.models.victim.mask_token
    answers = subject.replaced([(suspect.word, mask)] for suspect in case.suspects)
    return [flip_score((case.margin(each) < 0 for each in answers), len(case.encoded.words), 1)]


def gradmask(subject: Subject) -> list[float]:
    top, mask = subject.ranked(every_word=True).suspects, subject.models.victim.mask_token
    [logits] = subject.replaced([[(suspect.word, mask) for suspect in top[:_GRADMASK_WORDS]]])
    return [subject.confidence_drop(logits) ** 2]


def gradmask_u(subject: Subject) -> list[float]:
    """Each word gets the best refill that it has when it is masked alone."""
    case = subject.ranked(every_word=True)
    keywords, refills = case.suspects[:_GRADMASK_WORDS], paper.Refills(case)
    subject.go_on(lambda _: refills.unmask(keywords))
    filled = zip(keywords, refills.fillings, strict=True)
    best = [(suspect.word, filling.refills[0]) for suspect, filling in filled]
    return [subject.confidence_drop(*subject.replaced([best])) ** 2]


def wdr_margins(subject: Subject) -> list[float]:
    case, unknown = subject.labelled(), subject.models.victim.unknown_token
    answers = subject.replaced([(word, unknown)] for word in case.encoded.words)
    return list(map(case.margin, answers))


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
        every_word(case := subject.labelled())
        variants = (
            [(each.word, self._mended(each.text, math.ceil(level))) for each in case.suspects]
            for level in self._levels
        )
        scores = [max(0.0, subject.confidence_drop(each)) for each in subject.replaced(variants)]
        # Once its level is chosen, it sends one variant.
        sent = Queries(victim=min(case.detection.queries.victim, 2))
        case.detection = case.detection.with_fields(queries=sent)
        return scores

    def _mended(self, word: str, rare_below: int) -> str:
        def mend(part: str) -> str:
            is_rare = self._counts[part.lower()] < rare_below
            return in_case_of(part, self._commonest(part.lower())) if is_rare else part

        return WORD.sub(lambda part: mend(part[0]), word)

    def _find_commonest(self, word: str) -> str:
        choices = [word, *self._wordnet.synonyms(word), *self._listed.get(word, [])]
        return max(choices, key=self._counts.__getitem__)
