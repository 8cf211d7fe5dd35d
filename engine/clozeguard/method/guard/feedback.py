"""Applies what moderators have taught."""

from clozeguard.bundle.feedback import Kind
from clozeguard.detection import Step
from clozeguard.method.asks import Work
from clozeguard.method.cases import Case, Finding
from clozeguard.method.guard.judging import fits_context
from clozeguard.method.guard.plain_reading import CERTAIN, MOST_CHARACTERS, is_sure, mended_words
from clozeguard.method.verdict import decide
from clozeguard.models.spelling.repairs import Repair, Stretches
from clozeguard.models.tidying import in_case_of


def pass_allowed_post(case: Case) -> None:
    if case.components.taught.allows(case.written):
        decide(case, 0.0, Step.FEEDBACK)


def hold_blocked_post(case: Case) -> None:
    if not (components := case.components).taught.has_posts or is_sure(case):
        return
    text = case.written if len(case.written) <= MOST_CHARACTERS else case.text[:MOST_CHARACTERS]
    if components.taught.blocks(text, components.first_vocabulary, case.deadline):
        case.find(Finding(CERTAIN, Step.FEEDBACK, case.text, case.own_logits))


def apply_feedback(case: Case) -> Work[None]:
    """In all of the text, since later stages look past the classifier's window."""
    taught, text, repairs = case.components.taught, case.reading.text, []
    for match in taught.matches(text[:MOST_CHARACTERS], case.deadline):
        start, end, lesson, _ = match
        if lesson.kind is Kind.BAN:
            words = [word for word in case.reading.words if word.start < end and start < word.end]
            mended = [(word, text[word.start : word.end]) for word in words]
            written = [text[start:end]]
            case.find(Finding(CERTAIN, Step.FEEDBACK, text, case.own_logits, mended, written))
            return
        meant = in_case_of(text[start:end], lesson.meant)
        repair = Repair(start, end, meant, 0.0, 0.0, language=case.components.languages[0])
        # An ordinary word mostly means itself, so the words round it must show that it does not.
        if taught.is_beside_its_words(match) or (
            yield from fits_context(case, Stretches(text, [[repair]], {}, []))
        ):
            repairs.append(repair)
    if repairs:
        yield from _try_readings(case, repairs)


def _try_readings(case: Case, repairs: list[Repair]) -> Work[None]:
    """All at once, and then each word's alone, since one may undo what another shows."""
    stretches, by_word = Stretches(case.reading.text, [], {}, []), dict[str, list[Repair]]()
    case.as_taught = stretches.repaired(repairs)
    for repair in repairs:
        by_word.setdefault(repair.words.lower(), []).append(repair)
    for own in (repairs, *by_word.values()):
        [logits] = yield from case.classify([repaired := stretches.repaired(own)], exact=True)
        if case.rule.flips(case.own_logits, logits):
            written = [stretches.text[each.start : each.end] for each in own]
            mended = mended_words(case, repaired)
            case.find(Finding(CERTAIN, Step.READING, repaired, logits, mended, written))
            return
