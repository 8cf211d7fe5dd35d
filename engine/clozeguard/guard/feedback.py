"""Applies what moderators have taught."""

from clozeguard.bundle.feedback import Kind
from clozeguard.detection import Step
from clozeguard.guard.asks import Work
from clozeguard.guard.case import CERTAIN, Case, Finding
from clozeguard.guard.disguises import finding_of
from clozeguard.guard.judging import fits_context
from clozeguard.text.repairs import Repair, Repairs
from clozeguard.text.unicode import in_case_of
from clozeguard.text.words import MOST_CHARACTERS


def apply_lessons(case: Case) -> Work[None]:
    """In all of the text, since the check for passages looks past the classifier's window."""
    lessons, text, readings = case.components.lessons, case.encoded.text, []
    for match in lessons.matches(case.words, case.deadline):
        start, end, lesson, _ = match
        if lesson.kind is Kind.BAN:
            words = [word for word in case.encoded.words if word.start < end and start < word.end]
            mended = [(word, text[word.start : word.end]) for word in words]
            written = [text[start:end]]
            case.find(Finding(CERTAIN, Step.FEEDBACK, text, case.own_logits, mended, written))
            return
        meant = in_case_of(text[start:end], lesson.meant)
        repair = Repair(start, end, meant, 0.0, 0.0, language=case.components.languages[0])
        # An ordinary word mostly means itself, so the words round it must show that it does not.
        if lessons.is_beside_its_words(match) or (
            yield from fits_context(case, Repairs(text, [[repair]]))
        ):
            readings.append(repair)
    if readings:
        yield from _try_readings(case, readings)
    if lessons.has_posts and not case.is_sure:
        post = case.written if len(case.written) <= MOST_CHARACTERS else case.words.text
        if lessons.blocks(post, case.components.first_vocabulary, case.deadline):
            case.find(Finding(CERTAIN, Step.FEEDBACK, text, case.own_logits))


def _try_readings(case: Case, readings: list[Repair]) -> Work[None]:
    """All at once, and then each word's alone, since one may undo what another shows."""
    repairs, by_word = Repairs(case.encoded.text, []), dict[str, list[Repair]]()
    case.as_taught = repairs.applied(readings)
    for repair in readings:
        by_word.setdefault(repair.words.lower(), []).append(repair)
    for chosen in (readings, *by_word.values()):
        [logits] = yield from case.classify([repairs.applied(chosen)], exact=True)
        if case.rule.flips(case.own_logits, logits):
            case.find(finding_of(case, repairs, chosen, CERTAIN, Step.READING, logits))
            return
