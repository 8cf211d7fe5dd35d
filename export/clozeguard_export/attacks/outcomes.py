"""How an attack on one text ended. Journals store these."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import StrEnum
from statistics import median
from typing import Any

import msgspec

from clozeguard.models import Blocking
from clozeguard_export.attacks.trial import BudgetSpentError, Changes, Trial
from clozeguard_export.measures import rate


class Sees(StrEnum):
    """What an adaptive attacker learns of the detector. Both see the classifier's answer."""

    VERDICT = "verdict"
    SCORE = "score"


class Result(StrEnum):
    BROKEN = "broken"
    HELD = "held"
    OUT_OF_BUDGET = "out of budget"
    UNREADABLE = "unreadable"
    NOT_BLOCKED = "not blocked"


class Outcome(msgspec.Struct, frozen=True, omit_defaults=True):
    original: str
    result: Result
    queries: int = 0
    detector_calls: int = 0
    original_label: str | None = None
    adversarial: str | None = None
    adversarial_label: str | None = None
    words_changed: int = 0
    queries_to_fool: int = 0
    """In an adaptive attack, those spent when the classifier alone was first fooled."""


def outcome_of(trial: Trial, search: Callable[[Trial], Changes | None]) -> Outcome:
    rule, text = trial.victim.rule, trial.text
    label = rule.label(trial.own_logits)
    if isinstance(rule, Blocking) and not rule.blocks(trial.own_logits):
        return Outcome(text, Result.NOT_BLOCKED, 1, original_label=label)
    changes, result = None, Result.OUT_OF_BUDGET
    with suppress(BudgetSpentError):
        changes = search(trial)
        result = Result.BROKEN if changes else Result.HELD
    spent = (text, result, trial.queries, trial.detector_calls, label)
    if not changes:
        return Outcome(*spent, queries_to_fool=trial.queries_to_fool)
    attacked = trial.changed(changes)
    new_label = rule.label(trial.exact_logits(attacked))
    return Outcome(*spent, attacked, new_label, len(changes), trial.queries_to_fool)


def with_and_without_guard(tried: Sequence[Outcome]) -> dict[str, Any]:
    """From one run: until it first fools the classifier, the search is the same either way."""
    queries = {
        "without_guard": [each.queries_to_fool for each in tried],
        "with_guard": [each.queries if each.adversarial else 0 for each in tried],
    }
    return {
        name: {
            "broken": rate(map(bool, own)),
            "median_queries": median(filter(None, own)) if any(own) else None,
        }
        for name, own in queries.items()
    }
