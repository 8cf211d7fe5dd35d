"""Reads the words that moderators have taught, as they said."""

from clozeguard.detection import Step
from clozeguard.method.asks import Work
from clozeguard.method.cases import Case, Finding
from clozeguard.method.guard.judging import fits_context
from clozeguard.method.guard.plain_reading import CERTAIN, mended_words, seen_text
from clozeguard.models import Blocking
from clozeguard.models.spelling.repairs import Repair, Stretches
from clozeguard.models.taught import Match
from clozeguard.models.tidying import in_case_of

_MOST_MATCHES = 8


def apply_feedback(case: Case) -> Work[None]:
    if not (taught := case.components.taught).meanings:
        return
    text = case.reading.text if isinstance(case.rule, Blocking) else seen_text(case)
    matches = list(taught.matches(text))
    if banned := [each for each in matches if taught.meanings[each.key] is None]:
        start, end, key, _ = banned[0]
        words = [word for word in case.reading.words if word.start < end and start < word.end]
        mended = [(word, text[word.start : word.end]) for word in words]
        case.find(Finding(CERTAIN, Step.FEEDBACK, text, case.own_logits, mended, [key]))
        return
    repairs = []
    for match in matches[:_MOST_MATCHES]:
        meant = in_case_of(text[match.start : match.end], taught.meanings[match.key] or "")
        repair = Repair(
            match.start, match.end, meant, 0.0, 0.0, language=case.components.languages[0]
        )
        if (yield from _is_meant(case, match, Stretches(text, [[repair]], {}, []))):
            repairs.append(repair)
    if repairs:
        repaired = Stretches(text, [], {}, []).repaired(repairs)
        [logits] = yield from case.classify([repaired], exact=True)
        if case.rule.flips(case.own_logits, logits):
            written = [text[each.start : each.end] for each in repairs]
            mended = mended_words(case, repaired)
            case.find(Finding(CERTAIN, Step.READING, repaired, logits, mended, written))


def _is_meant(case: Case, match: Match, stretches: Stretches) -> Work[bool]:
    """An ordinary word mostly means itself, so the words round it must show that it does not."""
    beside = case.components.taught.contexts.get(match.key)
    if beside is None or not beside.isdisjoint(match.neighbours):
        return True
    return (yield from fits_context(case, stretches))
