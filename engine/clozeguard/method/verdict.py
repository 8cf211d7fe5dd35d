"""How logits and a score become what the caller is told."""

from string import punctuation

from clozeguard.bundle.calibration import threshold_at
from clozeguard.detection import Classification, Keyword, Reason, Step, Verdict
from clozeguard.method.asks import require_finite
from clozeguard.method.cases import Case, Finding, Suspect
from clozeguard.models import Logits, Rule, by_label
from clozeguard.models.tidying import in_case_of


def classification(rule: Rule, logits: Logits, truncated: bool) -> Classification:
    require_finite("classifier", logits)
    numbers = by_label(rule, rule.probabilities(logits)), by_label(rule, logits)
    return Classification(*numbers, truncated, rule.label(logits), rule.labels(logits))


def decide(case: Case, score: float, step: Step) -> None:
    """Eq. 4. A finding of an earlier stage stands if it scores higher."""
    found, threshold = case.finding, case.detection.threshold
    if threshold is not None and (long := case.components.long_thresholds):
        case.note(threshold=(threshold := threshold_at(case.detection.word_count, threshold, long)))
    if found and found.score > score:
        score, step = found.score, found.step
        _suspect_mended_words(case, found)
    if case.is_cut_short and score <= (threshold or 0):
        case.note(reason=Reason.OVER_BUDGET)
        return
    case.note(score=score, decided_by=step, keywords=keywords_of(case))
    if threshold is not None and score <= threshold:
        _clear(case, step)
        return
    case.note(repaired_text=_as_written(case, found.text) if found else None)
    if threshold is None:
        case.note(reason=Reason.UNCALIBRATED)
    else:
        variants = [found.logits] if found and found.score else list(case.logits.values())
        before = case.rule.likeliest_other(case.own_logits, variants)
        case.note(verdict=Verdict.ADVERSARIAL, original_label=before)


def _clear(case: Case, step: Step) -> None:
    """Nothing was found, which makes a text clean only if all of it was examined."""
    if step in (Step.BLOCKED, Step.FEEDBACK):
        case.note(verdict=Verdict.CLEAN)
    elif case.detection.unread_language:
        case.note(reason=Reason.UNREAD_LANGUAGE)
    elif case.unread_passage:
        text, logits = case.unread_passage
        label = case.rule.label(logits)
        case.note(reason=Reason.TRUNCATED, repaired_text=text, original_label=label)
    elif case.settings.score == "flips" and any(map(str.strip, case.reading.unread)):
        case.note(reason=Reason.TRUNCATED)
    else:
        case.note(verdict=Verdict.CLEAN)


def _as_written(case: Case, text: str) -> str:
    return case.tidied.as_written(text) if case.tidied else text


def _suspect_mended_words(case: Case, found: Finding) -> None:
    others, mended = {suspect.word.start: suspect for suspect in case.suspects}, []
    for word, respelling in found.mended:
        fresh = Suspect(word, case.text[word.start : word.end], None)
        mended.append(others.pop(word.start, fresh))
        mended[-1].respelling = (respelling, found.logits)
    case.suspects = [*mended, *others.values()]


def keywords_of(case: Case) -> tuple[Keyword, ...]:
    keywords = []
    for suspect in case.suspects:
        if tried := [each for each in (suspect.respelling, *suspect.refills) if each]:
            refills, logits = zip(*tried, strict=True)
            labels = tuple(map(case.rule.label, logits))
            flips = sum(case.rule.flips(case.own_logits, each) for each in logits)
            start, end = (
                case.tidied.span_of(suspect.word.start) if case.tidied else suspect.word[:2]
            )
            place = (case.written[start:end], start, end)
            if case.tidied:
                refills = tuple(in_case_of(place[0].lstrip(punctuation), each) for each in refills)
            keywords.append(Keyword(*place, suspect.importance, refills, labels, flips))
    return tuple(keywords)
