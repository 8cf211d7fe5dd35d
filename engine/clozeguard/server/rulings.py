"""The one decision behind the hosted services' routes, whose clients know only a pass or a stop.

They cannot be told that a text is unchecked. So a long text is examined in pieces, and a blank or
broken one is dealt with here.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import filterfalse

import numpy as np

from clozeguard.deadline import DeadlineExceededError
from clozeguard.detection import Action, Detection, Reason, Verdict
from clozeguard.guard.asks import UncheckedError, Work
from clozeguard.guard.case import Case, Outcome
from clozeguard.guard.disguises import read_plainly
from clozeguard.models.decisions import Logits, by_label
from clozeguard.text.unicode import SURROGATE, as_displayed, as_shown, hidden_text, is_blank

LONGEST_PIECE, _OVERLAP = 2000, 200
"""In characters, which is about a classifier's window."""
LEAST_FLAGGED = 0.51
"""The lowest score that speaks for a stop."""
NOTHING_BLOCKED = (
    "This bundle blocks no label, so it would flag no open abuse. "
    "Run 'clozeguard protect' or 'clozeguard calibrate' with --block LABEL."
)

Examined = tuple[Detection, Case]


@dataclass(frozen=True)
class Ruling:
    """By default, that on a blank text."""

    action: Action = Action.ALLOW
    explanation: str = "There is no word to read"
    scores: dict[str, float] = field(default_factory=dict)
    """By label. If it is stopped, they are those of its plain reading."""
    labels: frozenset[str] = frozenset()
    """That it is stopped for."""
    language: str | None = None
    unchecked: Reason | None = None
    """Why it can be neither passed nor stopped."""

    @property
    def is_flagged(self) -> bool:
        return self.action is not Action.ALLOW and not self.unchecked


def pieces_of(text: str) -> list[str]:
    # JavaScript cuts an emoji in half when it shortens a post.
    text = SURROGATE.sub("\ufffd", text)
    if len(text) <= LONGEST_PIECE and not is_blank(text):
        return [text]
    # Or blanks and invisible characters could push the halves of a word into different pieces.
    shown = " ".join(filterfalse(is_blank, map(as_shown, text.split())))
    forms = shown, as_displayed(text) or "", hidden_text(text)
    return list(dict.fromkeys(piece for form in forms for piece in _overlapping(form)))


def examine_and_read(case: Case) -> Work[Outcome | None]:
    """A text that is blocked may be disguised too, to stay under a client's own threshold."""
    outcome: Outcome | None = yield from case.components.method(case)
    if case.vocabularies and (case.finding or case.is_blocked):
        with suppress(DeadlineExceededError, UncheckedError):
            yield from read_plainly(case)
    return outcome


def ruling_on(pieces: Sequence[Examined]) -> Ruling:
    """A piece that is stopped settles it, and otherwise one that could not be checked."""
    if not (pieces := [each for each in pieces if each[0].reason is not Reason.EMPTY]):
        return Ruling()
    found, case = max(pieces, key=lambda each: _gravity(each[0]))
    if _is_undecided(found):
        return Ruling(
            found.action, found.explanation, language=found.language, unchecked=found.reason
        )
    rule, block = case.rule, case.parameters.block
    if not (answers := [logits for each in pieces for logits in _answers(*each)]):
        is_stopped = found.action is not Action.ALLOW
        return Ruling(found.action, found.explanation, labels=frozenset(block[:is_stopped]))
    places = list(map(rule.names.index, block))
    is_sigmoid = case.classifier.spec.head == "sigmoid"
    logits = np.max(answers, 0) if is_sigmoid else max(answers, key=lambda e: rule.lead(e, places))
    scores, labels = by_label(rule, rule.probabilities(logits)), set[str]()
    if found.action is not Action.ALLOW:
        labels = {each for each in rule.labels(logits) if is_sigmoid or each in block}
        if labels.isdisjoint(block):
            labels.add(nearest := max(block, key=scores.__getitem__))
            # No reading of it is blocked, as with a second try or a post that a moderator stopped.
            if found.verdict is Verdict.ADVERSARIAL or found.second_try:
                scores[nearest] = max(scores[nearest], found.score or 0, LEAST_FLAGGED)
    return Ruling(found.action, found.explanation, scores, frozenset(labels), found.language)


def _overlapping(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > LONGEST_PIECE:
        end = _at_a_space(text, start + LONGEST_PIECE)
        yield text[start:end]
        start = _at_a_space(text, end - _OVERLAP)
    if text:
        yield text[start:]


def _at_a_space(text: str, at: int) -> int:
    """Or a little before it. A word that is cut could pass for another."""
    return text.rfind(" ", at - _OVERLAP, at) + 1 or at


def _is_undecided(found: Detection) -> bool:
    """Unless the operator has said that such a text is allowed, or blocked."""
    return (
        found.verdict is Verdict.UNCHECKED
        and found.action is Action.REVIEW
        and not found.second_try
    )


def _gravity(found: Detection) -> tuple[int, bool]:
    return list(Action).index(found.action), not _is_undecided(found)


def _answers(found: Detection, case: Case) -> Iterator[Logits]:
    if found.logits:
        yield case.own_logits
    if found.verdict is Verdict.ADVERSARIAL and found.action is not Action.ALLOW and case.finding:
        yield case.finding.logits
    is_stopped = found.action is not Action.ALLOW and not _is_undecided(found)
    if is_stopped and case.plain_logits is not None:
        yield case.plain_logits
