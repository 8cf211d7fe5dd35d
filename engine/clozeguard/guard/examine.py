"""The guard."""

from clozeguard.detection import Step
from clozeguard.guard.asks import Work
from clozeguard.guard.case import Case, Outcome
from clozeguard.guard.disguises import find_disguises
from clozeguard.guard.feedback import apply_lessons
from clozeguard.guard.label import check_given_label, label
from clozeguard.guard.passages import find_passages
from clozeguard.guard.split import split
from clozeguard.guard.swaps import find_swaps
from clozeguard.guard.triage import foresee, triage
from clozeguard.guard.window import notice_cut


def examine(case: Case) -> Work[Outcome]:
    """Each step yields its queries to the driver, and notes what it finds on the case."""
    yield from label(case, foresee)
    if case.is_blocked:
        # A text that is kept out anyway evades nothing.
        return Outcome(step=Step.BLOCKED)
    if case.components.lessons.allows(case.written):
        return Outcome(step=Step.FEEDBACK)

    yield from split(case)
    yield from notice_cut(case)
    yield from apply_lessons(case)

    checks = yield from triage(case)
    if checks.disguises:
        yield from find_disguises(case)
    if checks.passages and not case.is_sure:
        yield from find_passages(case)
    outcome = (yield from find_swaps(case)) if checks.swaps else Outcome()
    yield from check_given_label(case)
    return outcome
