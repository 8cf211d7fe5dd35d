"""With `exact=False`, GradMLMD tries a few refills first, and the rest only if those tell."""

import math

from clozeguard.method import paper
from clozeguard.method.asks import Work
from clozeguard.method.cases import Case

_SHARE_OF_KEYWORDS, _REFILLS = 1 / 3, 2
# A refill tells if it leaves less than this share of the margin, or fewer logits than this.
_STEADY_SHARE, _STEADY_MARGIN = 0.5, 3.0
# A stray flip may be among the refills that are skipped, so that must not decide the verdict.
_FEWEST_FLIPS_ALLOWED = 2


def settle_if_steady(case: Case) -> Work[None]:
    """If the weightiest keywords' refills hardly move the margin, the others' will not flip it."""
    allowed = (case.detection.threshold or 0) * len(case.reading.words) * case.settings.k
    counts_flips = case.settings.ranks_words and not case.parameters.classifier
    if case.components.exact or not counts_flips or allowed < _FEWEST_FLIPS_ALLOWED:
        return
    if (own := case.margin(case.own_logits)) <= _STEADY_MARGIN:
        return
    keywords = case.suspects
    case.suspects = keywords[: math.ceil(_SHARE_OF_KEYWORDS * len(keywords))]
    paper.mask(case)
    yield from paper.unmask(case)
    yield from paper.classify(case, _REFILLS)
    lowest = min(case.margin(logits) for each in case.suspects for _, logits in each.refills)
    if lowest >= max(_STEADY_SHARE * own, _STEADY_MARGIN):
        paper.score(case)
    else:
        case.suspects = keywords
