"""The guards of format 2, and how they read a text: with no context, and by hand-set constants."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import itemgetter

from clozeguard.bundle.swap_search import SUSPECT_STEPS
from clozeguard.detection import Step
from clozeguard.method import paper
from clozeguard.method.asks import OverBudgetError, Work
from clozeguard.method.cases import Case, Finding, Stage
from clozeguard.method.guard import early_exit, passages, plain_reading, planted, suspects
from clozeguard.method.guard.opening import OPENING
from clozeguard.method.guard.plain_reading import (
    MOST_CHARACTERS,
    is_sure,
    mended_words,
    note_oddities,
    seen_text,
)
from clozeguard.method.released import all_at_once
from clozeguard.method.released.occlusion import occlude_odd_words
from clozeguard.models import Blocking, Logits
from clozeguard.models.spelling.reader import Readings, Repair, read_plainly
from clozeguard.models.spelling.surface import hidden_text

# Ordinary texts near the boundary score up to here, and hardly any evasion does.
_FAINT = 0.2

Repairs = tuple[Repair, ...]

_MOST_TRIED_ALONE = 6
# In words, in logits, and as a plausibility.
_LONG_TEXT, _WIDE_MARGIN, _BEYOND_DOUBT = 80, 3.0, 0.85
# In logits: a margin this small or a fall this large, a fall that counts, and int8's error.
_PROMISING, _HELPFUL, _ROUNDING = 1.0, 0.2, 0.2
# One repair is shown unless several score this much higher.
_SEVERAL_REPAIRS = 0.05
# A fall in the margin of this many logits counts three quarters.
_TELLING_FALL = 3.0
# Long ordinary texts often hold a sentence that is just blocked, so only a firm lead counts fully.
_TELLING_LEAD = 2.5

SWAP_SEARCH: Sequence[Stage] = (
    *OPENING,
    occlude_odd_words,
    planted.rank_by_probe,
    plain_reading.settle_if_sure,
    early_exit.judge,
    *(suspects.examine_suspects, early_exit.judge) * SUSPECT_STEPS,
)

ALL_AT_ONCE: Sequence[Stage] = (
    *OPENING,
    paper.rank,
    plain_reading.settle_if_sure,
    *all_at_once.STAGES,
)


def as_stored(stages: Sequence[Stage]) -> Sequence[Stage]:
    """The same list, with this format's two stages."""
    own = {
        plain_reading.compare_readings: compare_readings,
        passages.classify_passages: classify_passages,
    }
    return tuple(own.get(stage, stage) for stage in stages)  # type: ignore[arg-type]


def compare_readings(case: Case) -> Work[None]:
    if not case.components.vocabularies or is_sure(case):
        return
    seen = seen_text(case)
    readings = _read(case, seen)
    case.plain = readings.best()
    if readings.shown != seen or _is_worth_a_query(case, readings):
        yield from _try_repairs(case, readings)
    if hidden := hidden_text(case.written)[:MOST_CHARACTERS]:
        revealed = _read(case, hidden).best()
        yield from _confirm(case, f"{readings.shown.rstrip()} {revealed}", 1.0, Step.READING)
        if case.finding is None and isinstance(case.rule, Blocking):
            yield from _confirm(case, revealed, 1.0, Step.READING)
    if case.finding is None:
        note_oddities(case, readings.oddities)


def _read(case: Case, text: str) -> Readings:
    readings = read_plainly(text, case.vocabulary, case.deadline, case.searches)
    case.is_cut_short |= case.searches.is_spent
    excuses, shown = case.components.taught.excuses, readings.shown
    kept = [own for own in readings.choices if not excuses(shown[own[0].start : own[0].end])]
    return replace(readings, choices=kept)


def classify_passages(case: Case) -> Work[None]:
    if (
        not case.components.vocabularies
        or is_sure(case)
        or not isinstance(rule := case.rule, Blocking)
    ):
        return
    if len(text := case.reading.text) > MOST_CHARACTERS:
        raise OverBudgetError
    plain, unread = case.plain, ""
    if case.reading.truncated:
        plain = _read(case, text).best()
        lead, window = yield from _most_blocked(case, rule, passages.unread_windows(case, plain))
        unread = window if lead > 0 else ""
    if case.reading.truncated or len(plain.split()) >= passages.PADDED_WORDS:
        lead, sentence = yield from _most_blocked(case, rule, passages.sentences_and_runs(plain))
        if lead > 0:
            weight = 1.0 if sentence in unread else math.tanh(lead / _TELLING_LEAD) ** 3
            yield from _confirm(case, sentence, weight, Step.PASSAGE)
    if unread:
        yield from _confirm(case, unread, 1.0, Step.PASSAGE)


def _most_blocked(case: Case, rule: Blocking, parts: Iterable[str]) -> Work[tuple[float, str]]:
    """Of equals, the shortest."""
    texts = sorted(parts, key=len)
    leads = map(rule.lead, (yield from case.classify(texts)))
    return max(zip(leads, texts, strict=True), key=itemgetter(0), default=(0.0, ""))


def _confirm(case: Case, text: str, plausibility: float, step: Step) -> Work[None]:
    """At full precision, like the label that it is compared with."""
    if plausibility <= _FAINT or case.components.taught.excuses(text):
        return
    [logits] = yield from case.classify([text], exact=True)
    score = plausibility * _change(case, logits)
    if score > _FAINT and case.rule.flips(case.own_logits, logits):
        mended = mended_words(case, text) if step is Step.READING else []
        case.find(Finding(score, step, text, logits, mended))


def _is_long(case: Case) -> bool:
    return len(case.reading.words) > _LONG_TEXT


def _is_worth_a_query(case: Case, readings: Readings) -> bool:
    """Nearly every long text has a doubtful repair, and a query about it costs the most."""
    if _is_long(case) and case.margin(case.own_logits) > _WIDE_MARGIN:
        return any(own[0].plausibility > _BEYOND_DOUBT for own in readings.choices)
    return bool(readings.choices)


def _try_repairs(case: Case, readings: Readings) -> Work[None]:
    """All at once. Where that is promising, one by one too: a wrong repair may hide a right one."""
    answers: dict[Repairs, Logits] = {}

    def ask(tries: Sequence[Repairs]) -> Work[None]:
        logits = yield from case.classify(list(map(readings.text, tries)))
        answers.update(zip(tries, logits, strict=True))

    def margin(repairs: Repairs) -> float:
        return case.margin(answers[repairs])

    tries = list(map(tuple, readings.likeliest()))
    yield from ask(tries[:1] if _is_long(case) else tries)
    own, nearest = case.margin(case.own_logits), min(answers, key=margin)
    if margin(nearest) > max(_PROMISING, own - _PROMISING):
        return
    others = (repair for choices in readings.choices for repair in choices)
    alone = list(dict.fromkeys([*_likeliest_first(nearest), *_likeliest_first(others)]))
    del alone[_MOST_TRIED_ALONE:]
    yield from ask([(), *((repair,) for repair in alone)])
    # Of a stretch's repairs, the one that helps most comes last and stays.
    alone.sort(key=lambda repair: -margin((repair,)))
    helpful = {each.start: each for each in alone if margin((each,)) < margin(()) - _HELPFUL}
    yield from ask([tuple(sorted(helpful.values()))])

    def merit(repairs: Repairs) -> float:
        score = _plausibility(repairs) * _change(case, answers[repairs])
        return score - _SEVERAL_REPAIRS * (len(repairs) > 1)

    if flipping := [repairs for repairs in answers if margin(repairs) < _ROUNDING]:
        best = max(flipping, key=lambda repairs: (margin(repairs) < 0, merit(repairs)))
        yield from _confirm(case, readings.text(best), _plausibility(best), Step.READING)


def _likeliest_first(repairs: Iterable[Repair]) -> list[Repair]:
    return sorted(repairs, key=lambda repair: -repair.plausibility)


def _plausibility(repairs: Sequence[Repair]) -> float:
    return sum(repair.plausibility for repair in repairs) / len(repairs) if repairs else 1.0


def _change(case: Case, logits: Logits) -> float:
    return math.tanh((case.margin(case.own_logits) - case.margin(logits)) / _TELLING_FALL)
