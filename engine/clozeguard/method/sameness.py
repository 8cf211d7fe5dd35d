"""Holds a function to the answers that it gave when its threshold was set."""

from clozeguard.method.asks import Ask, Work
from clozeguard.method.cases import Case


def confirm_function(case: Case) -> Work[None]:
    """It asks only if the function was down when the guard was loaded."""
    if not (sameness := case.components.sameness):
        return
    if sameness.has_changed is None:
        logits = yield Ask(case.classifier.classify_exactly, sameness.stored.texts)
        sameness.compare(case.rule, logits)
    if sameness.has_changed:
        case.note(threshold=None)
