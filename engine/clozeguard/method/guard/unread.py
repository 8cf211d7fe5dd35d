"""Asks whether a label speaks for the part of a text that lies past the classifier's window.

Where no label is blocked, a long text that ends otherwise than it began is mostly innocent. So this
accuses nobody: it only keeps such a text from being called clean.
"""

from clozeguard.method.asks import OverBudgetError, Work
from clozeguard.method.cases import Case
from clozeguard.method.guard.passages import passages_of, unread_windows
from clozeguard.method.guard.plain_reading import MOST_CHARACTERS, is_sure, stretches_of
from clozeguard.method.guard.window import find_window, would_matter
from clozeguard.models import Blocking, Logits

# In logits: how firmly the rest gets another label, and by how much more than what was read.
_FIRMLY, _BEYOND_THE_READ = 6.0, 3.0

Passages = list[tuple[str, Logits]]


def examine_unread_part(case: Case) -> Work[None]:
    if isinstance(case.rule, Blocking) or is_sure(case):
        return
    text, (start, end) = case.reading.text, (yield from find_window(case))
    if not (text[:start].strip() or text[end:].strip()):
        return
    if len(text) > MOST_CHARACTERS:
        raise OverBudgetError
    read = passages_of(case, text[start:end])
    whole, seen = case.as_taught or text, set(read)
    rest = yield from _flipping(case, list(unread_windows(case, whole)))
    telling = [each for each in rest if case.margin(each[1]) < -_FIRMLY]
    if not telling:
        unread = [each for each in passages_of(case, whole) if each not in seen]
        if flipping := (yield from _flipping(case, unread)):
            telling = yield from _unlike_the_read(case, flipping, read)
    for passage, logits in telling[:1]:
        if (yield from would_matter(case, passage)):
            case.unread_passage = passage, logits


def _flipping(case: Case, passages: list[str]) -> Work[Passages]:
    """Those that get another label, as written or read plainly. The firmest comes first."""
    if case.components.vocabularies:
        read = [stretches_of(case, each) for each in passages]
        passages = passages + [each.repaired(own) for each in read for own in each.likeliest(1)]
    answers = zip(passages, (yield from case.classify(passages)), strict=True)
    flipping = [each for each in answers if case.rule.flips(case.own_logits, each[1])]
    return sorted(flipping, key=lambda each: case.margin(each[1]))


def _unlike_the_read(case: Case, flipping: Passages, read: list[str]) -> Work[Passages]:
    """A classifier that read such a sentence too, and kept its label, has missed nothing new."""
    if case.classifier.spec.head == "sigmoid" and len(case.own_logits) > 1:
        # These labels say what a text holds anywhere, and a decoy must not excuse one.
        own = set(case.detection.labels)
        if gaining := [each for each in flipping if not own.issuperset(case.rule.labels(each[1]))]:
            return gaining
    answers = yield from case.classify(read)

    def is_new(logits: Logits) -> bool:
        alike = (each for each in answers if case.rule.label(each) == case.rule.label(logits))
        return all(case.margin(logits) < case.margin(each) - _BEYOND_THE_READ for each in alike)

    return [each for each in flipping if is_new(each[1])]
