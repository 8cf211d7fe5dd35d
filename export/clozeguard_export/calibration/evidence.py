"""What calibration keeps of each text."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from clozeguard.bundle import Scored
from clozeguard.errors import InputError
from clozeguard.guard.case import Case
from clozeguard.guard.swaps import step_scores
from clozeguard.models import Blocking, Logits, Rule
from clozeguard.text.fingerprints import digest
from clozeguard_export.measures import Pair

FEWEST_ATTACKED_TEXTS = 20

Decision = str | bool | None
"""A text's label or, with labels to block, whether it is blocked. An unchecked text has none."""


def scored(case: Case) -> Scored | None:
    """None where the classifier gave no answer. A text that was left unchecked scores 0."""
    found = case.detection
    if found.label is None:
        return None
    lead = case.rule.lead(case.own_logits) if isinstance(case.rule, Blocking) else None
    steps = (
        case.finding.score if case.finding else 0.0,
        *step_scores(case.swap_steps, case.parameters),
    )
    kept = steps if case.swap_steps and found.score is not None else ()
    row = digest(case.written), found.score or 0.0, found.label, found.word_count, lead, kept
    hurried = case.hurried_finding.score if case.hurried_finding else 0.0
    return Scored(*row, language=found.language, hurried_score=hurried)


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


def has_enough_pairs(pairs: Iterable[Pair]) -> bool:
    return len(dict(pairs)) >= FEWEST_ATTACKED_TEXTS


def check_enough_pairs(pairs: Sequence[Pair]) -> None:
    if not has_enough_pairs(pairs):
        raise InputError(
            f"Fitting takes attacks that change the label of {FEWEST_ATTACKED_TEXTS} texts or "
            f"more, and there are {len(dict(pairs))}. Add some, or calibrate on --clean alone."
        )


def passing(rows: Iterable[Scored]) -> list[Scored]:
    """Those that the classifier lets through."""
    return [row for row in rows if not row.is_blocked]


def scores(rows: Iterable[Scored]) -> list[float]:
    return [row.score for row in rows]
