"""What calibration keeps of each text."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from clozeguard.bundle.calibration import Scored
from clozeguard.errors import InputError
from clozeguard.method import Case
from clozeguard.models.decisions import Blocking, Logits, Rule

FOLDS = 5
FEWEST_ATTACKED_TEXTS = 20

Pair = tuple[str, str]
Decision = str | bool | None
"""A text's label or, with labels to block, whether it is blocked. An unchecked text has none."""


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:12]


def scored(case: Case) -> Scored | None:
    found = case.detection
    if found.score is None or found.label is None:
        return None
    lead = case.rule.lead(case.own_logits) if isinstance(case.rule, Blocking) else None
    trail = (case.finding.score if case.finding else 0.0, *case.trail) if case.trail else ()
    return Scored(digest(case.text), found.score, found.label, found.word_count, lead, trail)


def decision(case: Case) -> Decision:
    return None if case.detection.label is None else decision_for(case.rule, case.own_logits)


def decision_for(rule: Rule, logits: Logits) -> Decision:
    return rule.blocks(logits) if isinstance(rule, Blocking) else rule.label(logits)


def usable_pairs(
    pairs: Sequence[Pair], decisions: Mapping[str, Decision], left_out: Counter[str]
) -> list[Pair]:
    """Those that fool this classifier."""
    usable = []
    for original, attack in pairs:
        before, after = decisions[original], decisions[attack]
        if before is None or after is None:
            left_out["pairs with an unchecked text"] += 1
        elif before is False:
            left_out["pairs whose original is not blocked"] += 1
        elif after is True:
            left_out["pairs whose attack is still blocked"] += 1
        elif before == after:
            left_out["pairs whose attack does not change this classifier's label"] += 1
        else:
            usable.append((original, attack))
    return usable


def check_enough_pairs(pairs: Sequence[Pair]) -> None:
    count = len({original for original, _ in pairs})
    if count < FEWEST_ATTACKED_TEXTS:
        raise InputError(
            f"Fitting takes attacks that change the label of {FEWEST_ATTACKED_TEXTS} "
            f"texts or more, and there are {count}. Add some, or calibrate on --clean alone."
        )


def folds_by_original(pairs: Iterable[Pair], clean: Iterable[str] = ()) -> dict[str, int]:
    """A text's attacks and typos belong in its fold."""
    attacked = {original for original, _ in pairs}
    # The attacked first, so that every fold gets its share of them.
    ordinary = sorted({*attacked, *clean}, key=lambda text: (text not in attacked, digest(text)))
    return {text: index % FOLDS for index, text in enumerate(ordinary)}


def scores(rows: Iterable[Scored]) -> list[float]:
    return [row.score for row in rows]
