"""MLMD and GradMLMD: rank, mask, unmask, classify, score. Equation numbers are the paper's."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from clozeguard.detection import Ranking, Step
from clozeguard.guard.asks import Work, require_finite
from clozeguard.guard.case import Case, Outcome, Suspect
from clozeguard.guard.label import label
from clozeguard.guard.verdict import keywords_of
from clozeguard.models.masked_model import Filling

_SHARE_OF_KEYWORDS, _REFILLS = 1 / 3, 2
# A refill tells if it leaves less than this share of the margin, or fewer logits than this.
_STEADY_SHARE, _STEADY_MARGIN = 0.5, 3.0
# A stray flip may be among the refills that are skipped, so that must not decide the verdict.
_FEWEST_FLIPS_ALLOWED = 2

Ranker = Callable[[Case], Work[None] | None]


def gradmlmd(case: Case, ranker: Ranker | None = None) -> Work[Outcome]:
    """MLMD is this at r = 1."""
    yield from label(case)
    if case.is_blocked:
        return Outcome(step=Step.BLOCKED)
    yield from (ranker or rank)(case) or ()
    refills = Refills(case)
    if not (yield from _is_steady(case, refills)):
        yield from refills.unmask(case.suspects)
        yield from refills.classify(case.components.settings.k)
    return Outcome(score(case), Step.REFILLS)


def rank(case: Case, r: float | None = None) -> Work[None]:
    """By the gradient (Eq. 9). A classifier that has none is asked about each word left out.

    With `r`, so many words are ranked in place of the profile's share.
    """
    settings, words, importances = (
        case.components.settings,
        case.encoded.words,
        case.answer.importances,
    )
    if r is None and not settings.ranks_words:
        every_word(case)
        return
    ranked_by = Ranking.OCCLUSION if importances is None else Ranking.GRADIENT
    if importances is None:
        answers = yield from case.classify(
            case.classifier.without(case.encoded, [each]) for each in words
        )
        importances = [case.own_margin - case.margin(logits) for logits in answers]
    suspect(case, top_keywords(importances, r or settings.r), importances)
    case.ranked_by = ranked_by


def every_word(case: Case) -> None:
    suspect(case, range(len(case.encoded.words)))


def suspect(case: Case, places: Iterable[int], importances: Sequence[float] = ()) -> None:
    text, words = case.encoded.text, case.encoded.words
    case.suspects = [
        Suspect(
            words[at],
            text[words[at].start : words[at].end],
            importances[at] if importances else None,
        )
        for at in places
    ]


@dataclass
class Refills:
    case: Case
    fillings: list[Filling] = field(default_factory=list)
    """For the first so many keywords."""

    def unmask(self, keywords: Sequence[Suspect]) -> Work[None]:
        """Each is masked alone."""
        case, mlm = self.case, self.case.components.masked_model
        assert mlm
        new = case.deadline.over(keywords[len(self.fillings) :])
        clozes = [mlm.mask(*case.encoded.around(each.word)) for each in new]
        self.fillings += yield from case.ask_masked_model(mlm.refill, clozes)
        require_finite("masked model", [filling.surprisal for filling in self.fillings])

    def classify(self, k: int) -> Work[None]:
        """The text with each of the top k refills in its keyword's place."""
        tries = [
            (keyword, refill)
            for keyword, filling in zip(self.case.suspects, self.fillings, strict=False)
            for refill in filling.refills[len(keyword.refills) : k]
        ]
        texts = [self.case.encoded.replacing([(each.word, refill)]) for each, refill in tries]
        answers = yield from self.case.classify(texts)
        for (keyword, refill), logits in zip(tries, answers, strict=True):
            keyword.refills.append((refill, logits))


def score(case: Case) -> float:
    """By the share of refills that flip the label (Eq. 3), or by their margins (Eq. 5)."""
    if scorer := case.parameters.classifier:
        return scorer(refill_margins(case))
    flips = [keyword.flips for keyword in keywords_of(case)]
    return flip_score(flips, len(case.encoded.words), case.components.settings.k)


def refill_margins(case: Case) -> list[float]:
    """Eq. 5, in the order of the text."""
    return [
        case.rule.probability_margin(case.own_logits, logits)
        for keyword in sorted(case.suspects, key=lambda keyword: keyword.word.start)
        for _, logits in keyword.refills
    ]


def flip_score(flips: Iterable[int], word_count: int, k: int) -> float:
    """Eq. 3."""
    return sum(flips) / (word_count * k)


def keyword_count(r: float, word_count: int) -> int:
    """The ceiling of r * n, exactly: in floats, 0.28 * 25 is just over 7."""
    return math.ceil(Fraction(str(r)) * word_count)


def top_keywords(importances: Sequence[float], r: float) -> list[int]:
    """Indices of the most important words, best first. Ties go to the earlier word."""
    ranked = sorted(range(len(importances)), key=lambda index: -importances[index])
    return ranked[: keyword_count(r, len(importances))]


def _is_steady(case: Case, refills: Refills) -> Work[bool]:
    """With `exact=False`: if a few refills hardly move the margin, the others will not flip it."""
    components, settings = case.components, case.components.settings
    allowed = (components.threshold_in_force or 0) * len(case.encoded.words) * settings.k
    counts_flips = settings.ranks_words and not case.parameters.classifier
    if components.exact or not counts_flips or allowed < _FEWEST_FLIPS_ALLOWED:
        return False
    if case.own_margin <= _STEADY_MARGIN:
        return False
    yield from refills.unmask(case.suspects[: math.ceil(_SHARE_OF_KEYWORDS * len(case.suspects))])
    yield from refills.classify(_REFILLS)
    lowest = min(case.margin(logits) for each in case.suspects for _, logits in each.refills)
    return lowest >= max(_STEADY_SHARE * case.own_margin, _STEADY_MARGIN)
