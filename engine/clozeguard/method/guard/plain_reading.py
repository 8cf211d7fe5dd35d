"""Reads the text as a person would, and finds the least repair that changes the answer."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from clozeguard.bundle import ENGLISH
from clozeguard.detection import Step
from clozeguard.method.asks import Work
from clozeguard.method.cases import Case, Finding
from clozeguard.method.guard.judging import Suspicion, judge
from clozeguard.method.verdict import decide
from clozeguard.models import Blocking, Word
from clozeguard.models.spelling.mixed import find_all_repairs
from clozeguard.models.spelling.reader import Oddities
from clozeguard.models.spelling.repairs import Repair, Stretches
from clozeguard.models.spelling.screen import as_displayed
from clozeguard.models.spelling.surface import as_shown, hidden_text

MOST_CHARACTERS = 10_000
"""Of a text that are read plainly."""
CERTAIN = 0.999
"""The score of what nobody does by accident."""

_SURE_IN_FORMAT_2 = 0.9
# Under this, later stages pass over the finding.
_DOUBTFUL = 0.2
_MOST_TRIED_TOGETHER, _MOST_TRIED_ALONE, _MOST_JUDGED = 3, 8, 2
# In words, in logits, and as a gain.
_LONG_TEXT, _WIDE_MARGIN, _BEYOND_DOUBT = 80, 3.0, 5.5
# As a share of a text's words.
_MUCH_DISGUISED = 0.1
# In logits: a margin this small or a fall this large, a fall that counts, and int8's error.
_PROMISING, _HELPFUL, _ROUNDING = 1.0, 0.2, 0.2
# Each becomes a keyword, and nobody reads more.
_MOST_MENDED = 256

Repairs = tuple[Repair, ...]


def compare_readings(case: Case) -> Work[None]:
    if not case.components.vocabularies or is_sure(case):
        return
    stretches = stretches_of(case, seen_text(case))
    if (worthy := _worth_a_query(case, stretches)).repairs:
        yield from try_repairs(case, worthy, case.margin(case.own_logits), Step.READING)
    for text in _concealed(case):
        if not is_sure(case):
            yield from confirm(case, text, CERTAIN, Step.READING)
    if case.finding is None or case.finding.score < _DOUBTFUL:
        note_oddities(case, stretches.oddities)


def try_repairs(case: Case, stretches: Stretches, own: float, step: Step) -> Work[None]:
    """All at once, and where that is promising, one by one. `own` is the margin with none."""
    margins: dict[Repairs, float] = {}

    def ask(tries: Sequence[Repairs]) -> Work[None]:
        classify = case.screen if step is Step.READING else case.classify
        answers = yield from classify(map(stretches.repaired, tries))
        margins.update(zip(tries, map(case.margin, answers), strict=True))

    is_long = len(stretches.text.split()) > _LONG_TEXT
    yield from ask(stretches.likeliest(1 if is_long else _MOST_TRIED_TOGETHER))
    nearest = min(margins, key=margins.__getitem__, default=())
    if not nearest or margins[nearest] > max(_PROMISING, own - _PROMISING):
        return
    counting = [each for own in stretches.repairs for each in own if each.counts]
    counting.sort(
        key=lambda each: (not _is_near_blocked(case, each), each not in nearest, -each.gain)
    )
    alone = counting[:_MOST_TRIED_ALONE]
    yield from ask([(each,) for each in alone])
    alone.sort(key=lambda each: margins[each,])
    # Of each stretch, the one that helps most.
    helpful = [each for each in alone if margins[each,] < own - _HELPFUL]
    helpful = [
        each
        for at, each in enumerate(helpful)
        if all(other.start != each.start for other in helpful[:at])
    ]
    flipping: list[Repairs] = [(each,) for each in alone if margins[each,] < _ROUNDING]
    if not flipping or margins[flipping[0]] > 0:
        growing = [tuple(helpful[:count]) for count in range(2, len(helpful) + 1)]
        yield from ask(growing)
        every = tuple(sorted(nearest, key=lambda each: margins.get((each,), own)))
        margins[every] = margins[nearest]
        flipping += [each for each in (*growing, every) if margins[each] < 0][:1]
    flipping.sort(key=lambda repairs: (margins[repairs] > 0, -repairs[0].gain))
    for repairs in flipping[:_MOST_JUDGED]:
        [logits] = yield from case.classify([text := stretches.repaired(repairs)], exact=True)
        if case.rule.flips(case.own_logits, logits) and not is_sure(case):
            fall = own - (case.margin(logits) if len(repairs) == 1 else min(margins.values()))
            depth = -margins[nearest if repairs[0] in nearest else repairs]
            suspicion = Suspicion(stretches, repairs[0], own, fall, depth)
            if not (score := (yield from judge(case, suspicion))):
                continue
            mended = mended_words(case, text) if step is Step.READING else []
            written = [stretches.text[each.start : each.end] for each in repairs]
            case.find(Finding(score, step, text, logits, mended, written))


def confirm(case: Case, text: str, score: float, step: Step) -> Work[None]:
    """At full precision, like the label that it is compared with."""
    if case.components.taught.excuses(text):
        return
    [logits] = yield from case.classify([text], exact=True)
    if case.rule.flips(case.own_logits, logits):
        case.find(Finding(score, step, text, logits))


def seen_text(case: Case) -> str:
    start, end = case.reading.span
    case.is_cut_short |= end - start > MOST_CHARACTERS
    return case.text[start : min(end, start + MOST_CHARACTERS)]


def stretches_of(case: Case, text: str) -> Stretches:
    vocabularies, identified = case.components.vocabularies, case.identified
    if not case.text.startswith(text):
        # A passage, or a hidden message, may be in another language than the rest.
        identified = case.components.identify(text)
    stretches = find_all_repairs(text, identified, vocabularies, case.deadline, case.searches)
    case.is_cut_short |= case.searches.is_spent
    excuses = case.components.taught.excuses
    kept = [own for own in stretches.repairs if not excuses(text[own[0].start : own[0].end])]
    return stretches._replace(repairs=kept)


def note_oddities(case: Case, oddities: Oddities) -> None:
    placed = {case.reading.span[0] + start: plain for start, plain in oddities.items()}
    case.explained = frozenset(start for start, plain in placed.items() if plain is None)
    case.read_as = {start: plain for start, plain in placed.items() if plain}


def may_respell(case: Case) -> bool:
    """Where labels are blocked, a misspelling counts only once it has been judged."""
    return not (case.parameters.repair_score and case.parameters.block)


def is_sure(case: Case) -> bool:
    """Stopping for any less would let a weak finding hide a stronger one."""
    least = CERTAIN if case.parameters.repair_score else _SURE_IN_FORMAT_2
    return case.finding is not None and case.finding.score >= least


def settle_if_sure(case: Case) -> None:
    if is_sure(case):
        settle(case)


def settle_unless_searching(case: Case) -> None:
    """Swapped words are sought only by a guard that was made to, and where one could be."""
    # The search's thesaurus and weights are English.
    may_be_english = ENGLISH in case.identified.possible or not case.parameters.repair_score
    if not (case.parameters.seeks_swaps and may_be_english and case.unexplained()):
        settle(case)


def settle(case: Case) -> None:
    decide(case, 0.0, Step.READING)


def mended_words(case: Case, text: str) -> list[tuple[Word, str]]:
    """Each fragment of a word that was written in pieces gets the whole of it."""
    words, new = case.reading.words, text.split()
    old = [case.text[word.start : word.end] for word in words]
    mended = []
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if tag == "replace":
            own = new[new_start:new_end]
            respellings = own if len(own) == end - start else [" ".join(own)] * (end - start)
            mended += list(zip(words[start:end], respellings, strict=True))
    return mended[:_MOST_MENDED]


def is_far_from_flipping(case: Case) -> bool:
    return case.margin(case.own_logits) > _WIDE_MARGIN


def _worth_a_query(case: Case, stretches: Stretches) -> Stretches:
    """Far from the boundary, only the stretches that could carry a text over it."""
    vocabularies, repairs = case.components.vocabularies, stretches.repairs
    if not is_far_from_flipping(case):
        return stretches
    # Nearly every long text has a doubtful repair, and a query about it costs the most.
    sure = [own for own in repairs if own[0].gain > _BEYOND_DOUBT]
    if len(case.reading.words) > _LONG_TEXT and not sure:
        return stretches._replace(repairs=[])
    # A threat may be made of harmless words, so a text that is much disguised is read whole.
    if len(sure) >= _MUCH_DISGUISED * len(case.reading.words):
        return stretches
    telling = (
        own
        for own in repairs
        if any(vocabularies[each.language].may_get_blocked(each.words) for each in own)
    )
    return stretches._replace(repairs=list(telling))


def _is_near_blocked(case: Case, repair: Repair) -> bool:
    words = (word.strip(".,!?") for word in repair.words.lower().split())
    return not case.components.vocabularies[repair.language].discounts.keys().isdisjoint(words)


def _concealed(case: Case) -> Iterator[str]:
    """What right-to-left overrides show, and what is hidden in characters that do not show."""

    def readings(text: str) -> list[str]:
        case.is_cut_short |= len(text) > MOST_CHARACTERS
        stretches = stretches_of(case, text[:MOST_CHARACTERS])
        return list(map(stretches.repaired, [(), *stretches.likeliest(_MOST_TRIED_TOGETHER)]))

    written = case.tidied.written if case.tidied else case.reading.text
    if written.isascii():
        return
    if displayed := as_displayed(written):
        yield from readings(displayed)
    for revealed in readings(hidden) if (hidden := hidden_text(written)) else ():
        yield f"{_visible(case)} {revealed}"
        if isinstance(case.rule, Blocking):
            yield revealed


def _visible(case: Case) -> str:
    return " ".join(map(as_shown, seen_text(case).split()))
