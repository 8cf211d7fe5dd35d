"""Cheap steps that may settle a text early, and fitted heads in place of the flip count."""

from clozeguard.detection import Step
from clozeguard.method.cases import Case, Finding, Kit, Work
from clozeguard.method.guard.disguises import undisguise
from clozeguard.models.decisions import Blocking

# From here up the refills would add nothing to what the spelling head says.
_SURE = 0.9


def compare_normalised_form(case: Case, kit: Kit) -> Work[None]:
    """At full precision, like the label that it is compared with."""
    if kit.vocabulary and isinstance(case.rule, Blocking):
        # Nothing could outrank its score of 1, and the plain reading covers all that it does.
        return
    if (plain := undisguise(case.reading.seen, kit.lexicon)) != case.reading.seen:
        [logits] = yield from case.classify([plain], exact=True)
        if case.margin(logits) < 0:
            case.find(Finding(1.0, Step.NORMALISED_FORM, plain, logits))


def gate(case: Case, kit: Kit) -> None:
    """It only ever clears: by itself it would accuse every typo."""
    if kit.gate and kit.gate.head(case.features) < kit.gate.clears_below:
        case.decide(0.0, Step.GATE)


def respell(case: Case, kit: Kit) -> Work[None]:
    """Mend all the suspects at once. A harmless typo then changes nothing."""
    mended = []
    for suspect in case.suspects:
        case.deadline.check()
        if respelling := kit.lexicon.respell(suspect.text):
            mended.append((suspect, respelling))
    if mended:
        respelt = case.reading.replacing((suspect.word, new) for suspect, new in mended)
        [logits] = yield from case.classify([respelt])
        for suspect, respelling in mended:
            suspect.respelling = (respelling, logits)
        if case.margin(logits) < 0:
            # The heads give the score.
            case.find(Finding(0.0, Step.SPELLING, respelt, logits))


def score_spelling(case: Case, kit: Kit) -> None:
    if case.features["respelling_drop"] > case.features["margin"]:
        score = kit.heads[Step.SPELLING](case.features)
        if score >= _SURE:
            case.decide(score, Step.SPELLING)


def score_refills(case: Case, kit: Kit) -> None:
    case.decide(kit.heads[Step.REFILLS](case.features), Step.REFILLS)
