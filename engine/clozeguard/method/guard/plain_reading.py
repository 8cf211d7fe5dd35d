"""Reads the text as a person would, and lets the change in the classifier's answer decide."""

import math
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

from clozeguard.detection import Step
from clozeguard.method.asks import Work
from clozeguard.method.cases import Case, Finding
from clozeguard.method.verdict import decide
from clozeguard.models import Blocking, Logits, Word
from clozeguard.models.spelling.reader import Readings, Repair, read_plainly
from clozeguard.models.spelling.surface import hidden_text

MOST_CHARACTERS = 10_000
"""Of a text that are read plainly."""
# From here up no later stage would add anything.
_SURE = 0.9
# Ordinary texts near the boundary score up to here, and hardly any evasion does.
FAINT = 0.2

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


def compare_readings(case: Case) -> Work[None]:
    if case.components.vocabulary is None or is_sure(case):
        return
    start, end = case.reading.span
    seen = case.text[start : min(end, start + MOST_CHARACTERS)]
    readings = read_within_budget(case, seen)
    case.plain = readings.best()
    if readings.shown != seen or _is_worth_a_query(case, readings):
        yield from _try_repairs(case, readings)
    if hidden := hidden_text(case.reading.text[:MOST_CHARACTERS]):
        revealed = read_within_budget(case, hidden).best()
        yield from confirm(case, f"{readings.shown.rstrip()} {revealed}", 1.0, Step.READING)
        if case.finding is None and isinstance(case.rule, Blocking):
            yield from confirm(case, revealed, 1.0, Step.READING)
    if case.finding is None:
        case.explained = frozenset(start + place for place in readings.explained)


def read_within_budget(case: Case, text: str) -> Readings:
    assert case.components.vocabulary
    readings = read_plainly(text, case.components.vocabulary, case.deadline, case.searches)
    case.is_cut_short |= case.searches.is_spent
    return readings


def is_sure(case: Case) -> bool:
    return case.finding is not None and case.finding.score >= _SURE


def settle_if_sure(case: Case) -> None:
    if is_sure(case):
        settle(case)


def settle_if_explained(case: Case) -> None:
    """No word is left that could have been planted."""
    if not case.unexplained():
        settle(case)


def settle_at_last(case: Case) -> None:
    """No other stage will look at what was not read."""
    case.is_cut_short |= len(case.reading.seen) > MOST_CHARACTERS
    settle(case)


def settle(case: Case) -> None:
    decide(case, 0.0, Step.READING)


def confirm(case: Case, text: str, plausibility: float, step: Step) -> Work[None]:
    """At full precision, like the label that it is compared with."""
    if plausibility <= FAINT:
        return
    [logits] = yield from case.classify([text], exact=True)
    score = plausibility * _change(case, logits)
    if score > FAINT and case.rule.flips(case.own_logits, logits):
        mended = _mended_words(case, text) if step is Step.READING else []
        case.find(Finding(score, step, text, logits, mended))


def _mended_words(case: Case, text: str) -> list[tuple[Word, str]]:
    """Each fragment of a word that was written in pieces gets the whole of it."""
    words, new = case.reading.words, text.split()
    old = [case.text[word.start : word.end] for word in words]
    mended = []
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if tag == "replace":
            own = new[new_start:new_end]
            respellings = own if len(own) == end - start else [" ".join(own)] * (end - start)
            mended += list(zip(words[start:end], respellings, strict=True))
    return mended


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
        yield from confirm(case, readings.text(best), _plausibility(best), Step.READING)


def _likeliest_first(repairs: Iterable[Repair]) -> list[Repair]:
    return sorted(repairs, key=lambda repair: -repair.plausibility)


def _plausibility(repairs: Sequence[Repair]) -> float:
    return sum(repair.plausibility for repair in repairs) / len(repairs) if repairs else 1.0


def _change(case: Case, logits: Logits) -> float:
    return math.tanh((case.margin(case.own_logits) - case.margin(logits)) / _TELLING_FALL)
