"""Builds what the caller is told, once the work on a text has ended."""

import time
from string import punctuation
from typing import Any

from clozeguard.bundle.calibration import threshold_at
from clozeguard.detection import Classification, Detection, Keyword, Queries, Reason, Step, Verdict
from clozeguard.guard.case import Case, Finding, Outcome, Suspect
from clozeguard.models.decisions import Logits, Rule, by_label
from clozeguard.text.unicode import in_case_of
from clozeguard.text.word_lists import has_word_list

# Where no calibration has set one.
_HURRIED_THRESHOLD = 0.8


def classification(rule: Rule, logits: Logits, truncated: bool) -> Classification:
    numbers = by_label(rule, rule.probabilities(logits)), by_label(rule, logits)
    return Classification(*numbers, truncated, rule.label(logits), rule.labels(logits))


def detection_of(case: Case, outcome: Outcome | Reason | None) -> Detection:
    fields: dict[str, Any] = {"verdict": Verdict.UNCHECKED, "probing": case.is_probing}
    threshold = case.components.threshold_in_force
    if hasattr(case, "encoded") and case.encoded.words:
        found, word_count = case.identified, len(case.encoded.words)
        # With no word lists of its own, a profile has no use for another.
        is_read = case.vocabularies and all(map(has_word_list, found.others[:1]))
        fields |= {"word_count": word_count, "language": found.language}
        fields["unread_language"] = bool(found.others and not is_read)
        if threshold is not None:
            threshold = threshold_at(word_count, threshold, case.components.long_thresholds)
    if case.is_labelled:
        fields |= vars(classification(case.rule, case.own_logits, case.is_truncated))
        fields["confidence"] = case.rule.confidence(case.own_logits)
        fields["exit_layer"] = case.answer.exit_layer if hasattr(case, "answer") else None
    if outcome is Reason.DEADLINE and threshold is not None:
        outcome, threshold = _in_haste(case, threshold)
    if outcome is Reason.OVER_BUDGET:
        # What was found by then still counts.
        outcome, case.is_cut_short = Outcome(), True
    if isinstance(outcome, Outcome):
        fields |= _verdict(case, outcome, threshold, fields["unread_language"])
    else:
        fields["reason"] = outcome
    queries = Queries(**case.queries)
    fields["elapsed_ms"] = 1000 * (time.perf_counter() - case.began)
    return Detection(threshold=threshold, ranked_by=case.ranked_by, queries=queries, **fields)


def _in_haste(case: Case, threshold: float) -> tuple[Outcome | Reason, float]:
    """The time ran out, but what was found by then may be enough. With the threshold it passed."""
    if case.finding and case.finding.score > threshold:
        return Outcome(), threshold
    own = case.components.hurried_threshold
    stricter = max(threshold, _HURRIED_THRESHOLD if own is None else own)
    if (found := case.hurried_finding) and found.score > stricter:
        case.finding = found
        return Outcome(), stricter
    return Reason.DEADLINE, threshold


def _verdict(
    case: Case, outcome: Outcome, threshold: float | None, has_unread_language: bool
) -> dict[str, Any]:
    """Eq. 4."""
    (score, step), found = outcome, case.finding
    if found and found.score > score:
        score, step = found.score, found.step
        _suspect_mended_words(case, found)
    is_settled = step in (Step.BLOCKED, Step.FEEDBACK)
    is_cut_short = case.is_cut_short or case.search_budget.is_spent
    if is_cut_short and not is_settled and score <= (threshold or 0):
        return {"reason": Reason.OVER_BUDGET}
    fields = {"score": score, "decided_by": step, "keywords": keywords_of(case)}
    if threshold is not None and score <= threshold:
        gap = None if is_settled else _what_went_unread(case, has_unread_language)
        return fields | (gap or {"verdict": Verdict.CLEAN})
    if found:
        fields["repaired_text"] = case.tidied.as_written(found.text) if case.tidied else found.text
    if threshold is None:
        return fields | {"reason": Reason.UNCALIBRATED}
    variants = [found.logits] if found and found.score else list(case.logits.values())
    before = case.rule.likeliest_other(case.own_logits, variants)
    return fields | {"verdict": Verdict.ADVERSARIAL, "original_label": before}


def _what_went_unread(case: Case, has_unread_language: bool) -> dict[str, Any] | None:
    """Nothing was found, which makes a text clean only if all of it was examined."""
    if has_unread_language:
        return {"reason": Reason.UNREAD_LANGUAGE}
    if case.unread_passage:
        text, logits = case.unread_passage
        label = case.rule.label(logits)
        return {"reason": Reason.TRUNCATED, "repaired_text": text, "original_label": label}
    if case.components.settings.score == "flips" and any(map(str.strip, case.encoded.unread)):
        return {"reason": Reason.TRUNCATED}
    return None


def _suspect_mended_words(case: Case, found: Finding) -> None:
    others, mended = {suspect.word.start: suspect for suspect in case.suspects}, []
    for word, respelling in found.mended:
        fresh = Suspect(word, case.encoded.text[word.start : word.end], None)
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
