"""Reads the text as a person would, and finds the least repair that changes the answer."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import repeat

from clozeguard.detection import Step
from clozeguard.guard.asks import Work
from clozeguard.guard.case import CERTAIN, Case, Finding
from clozeguard.guard.judging import Flip, judge, judge_in_haste
from clozeguard.guard.split import split
from clozeguard.guard.triage import (
    is_far_from_flipping,
    is_much_disguised,
    is_past_harmless_words,
    is_promising,
    may_be_lost,
    may_hide_a_blocked_word,
)
from clozeguard.models.decisions import Blocking, Logits
from clozeguard.models.words import Span
from clozeguard.text.changes import differences
from clozeguard.text.edits import likeliest_letters
from clozeguard.text.reader import Reader
from clozeguard.text.repairs import Repair, Repairs
from clozeguard.text.unicode import (
    as_displayed,
    as_shown,
    hidden_text,
    is_deliberate,
    only_parts_an_emoji,
)
from clozeguard.text.word_lists import ENGLISH
from clozeguard.text.words import MOST_CHARACTERS, Words, keys_of, phrase_key

_MOST_TRIED_TOGETHER, _MOST_TRIED_ALONE, _MOST_JUDGED = 3, 8, 2
# In words, and as a gain.
_LONG_TEXT, _BEYOND_DOUBT = 80, 5.5
# In logits: a fall that counts, and int8's error.
_HELPFUL, _ROUNDING = 0.2, 0.2
# Each becomes a keyword, and nobody reads more.
_MOST_MENDED = 256

Chosen = tuple[Repair, ...]


def find_disguises(case: Case) -> Work[None]:
    if case.is_sure:
        return
    repairs = repairs_of(case, case.reader)
    yield from _undo_deliberate(case, repairs)
    if not case.is_sure:
        yield from try_repairs(case, _worth_a_query(case, repairs), case.own_margin, Step.READING)
    for text in _concealed(case):
        if not case.is_sure:
            yield from confirm(case, text, CERTAIN, Step.READING)


def read_plainly(case: Case) -> Work[None]:
    """A finding has the fewest repairs that flip the answer, and a blocked text has none."""
    yield from split(case)
    if case.finding or may_hide_a_blocked_word(case):
        repairs = repairs_of(case, case.reader)
        if any(_may_get_blocked(case, own[0]) for own in repairs.choices):
            [case.plain_logits] = yield from case.classify([repairs.plainest()], exact=True)


def repairs_of(case: Case, reader: Reader) -> Repairs:
    """Without those of the words that moderators have called harmless."""
    (text, choices), excuses = reader.repairs, case.components.lessons.excuses
    kept = [own for own in choices if not excuses(text[own[0].start : own[0].end])]
    if not isinstance(case.rule, Blocking):
        # Everyone puts an emoji against a word, and only a blocked word is worth hiding so.
        kept = [
            own
            for own in kept
            if not only_parts_an_emoji(text[own[0].start : own[0].end], own[0].words)
        ]
    return Repairs(text, kept)


def try_repairs(case: Case, repairs: Repairs, unrepaired: float, step: Step) -> Work[None]:
    """All at once, and where that is promising, only those that flip the answer."""
    margins: dict[Chosen, float] = {}

    def ask(tries: Sequence[Chosen]) -> Work[None]:
        classify = case.screen if step is Step.READING else case.classify
        answers = yield from classify(map(repairs.applied, tries))
        margins.update(zip(tries, map(case.margin, answers), strict=True))
        for chosen, logits in zip(tries, answers, strict=True):
            if margins[chosen] < -_ROUNDING * case.classifier.is_rounded:
                _note_in_haste(case, repairs, chosen, unrepaired, step, logits)

    is_long = len(repairs.text.split()) > _LONG_TEXT
    likeliest = repairs.likeliest(1 if is_long else _MOST_TRIED_TOGETHER)
    if case.deadline.end < math.inf:
        # By itself, since there may be time for no more.
        yield from ask(likeliest[:1])
    yield from ask([each for each in likeliest if each not in margins])
    nearest = min(margins, key=margins.__getitem__, default=())
    if not (nearest and is_promising(margins[nearest], unrepaired)):
        return
    alone = _to_try_alone(case, repairs, nearest)
    yield from ask([(each,) for each in alone])
    alone.sort(key=lambda each: margins[each,])
    flipping: list[Chosen] = [(each,) for each in alone if margins[each,] < _ROUNDING]
    if not flipping or margins[flipping[0]] > 0:
        helpful = _one_for_each_stretch(e for e in alone if margins[e,] < unrepaired - _HELPFUL)
        together = [helpful] if helpful[1:] else []
        yield from ask(together)
        every = tuple(sorted(nearest, key=lambda each: margins.get((each,), unrepaired)))
        margins[every] = margins[nearest]
        flipping += [each for each in (*together, every) if margins[each] < 0][:1]

    flipping.sort(key=lambda chosen: (margins[chosen] > 0, -chosen[0].gain))
    for chosen in flipping[:_MOST_JUDGED]:
        [logits] = yield from case.classify([repairs.applied(chosen)], exact=True)
        if case.rule.flips(case.own_logits, logits) and not case.is_sure:
            lowest = case.margin(logits) if len(chosen) == 1 else min(margins.values())
            depth = -margins[nearest if chosen[0] in nearest else chosen]
            flip = Flip(repairs, chosen[0], unrepaired, unrepaired - lowest, depth)
            if score := (yield from judge(case, flip)):
                case.find(finding_of(case, repairs, chosen, score, step, logits))


def confirm(case: Case, text: str, score: float, step: Step) -> Work[None]:
    """At full precision, like the label that it is compared with."""
    if case.components.lessons.excuses(text):
        return
    [logits] = yield from case.classify([text], exact=True)
    if case.rule.flips(case.own_logits, logits):
        case.find(Finding(score, step, text, logits))


def finding_of(
    case: Case, repairs: Repairs, chosen: Sequence[Repair], score: float, step: Step, logits: Logits
) -> Finding:
    text = repairs.applied(chosen)
    mended = _mended_words(case, text) if step is Step.READING else []
    # The word that did most comes first, as an explanation names it.
    mended.sort(key=lambda each: phrase_key(each[1]) not in phrase_key(chosen[0].words))
    written = [repairs.text[each.start : each.end] for each in chosen]
    return Finding(score, step, text, logits, mended, written)


def _note_in_haste(
    case: Case, repairs: Repairs, chosen: Chosen, unrepaired: float, step: Step, logits: Logits
) -> None:
    main, margin = min(chosen, key=partial(_rank, case, chosen)), case.margin(logits)
    score = judge_in_haste(case, Flip(repairs, main, unrepaired, unrepaired - margin, -margin))
    # Of equal scores the later stands, which has fewer repairs.
    if score and score >= (case.hurried_finding.score if case.hurried_finding else 0):
        case.hurried_finding = finding_of(case, repairs, chosen, score, step, logits)


def _undo_deliberate(case: Case, repairs: Repairs) -> Work[None]:
    """Invisible characters, look-alikes and spaced letters need no judging, where any flip counts.

    Under a block they get it all the same, since nothing could outrank a score of 1.
    """
    vocabulary = case.reader.tokens.vocabulary
    if isinstance(case.rule, Blocking) or vocabulary.language != ENGLISH:
        return

    def letters(written: str) -> str:
        return "".join(
            likeliest_letters(word.key, vocabulary.alphabet) for word in Words(written).rows
        )

    chosen = [
        repair
        for repair, *_ in repairs.choices
        if is_deliberate(written := repairs.text[repair.start : repair.end])
        and repair.words.isascii()
        and letters(written) == letters(repair.words)
    ]
    if chosen:
        yield from confirm(case, repairs.applied(chosen), 1.0, Step.NORMALISED_FORM)


def _worth_a_query(case: Case, repairs: Repairs) -> Repairs:
    """Far from the boundary, only the stretches that could carry a text over it."""
    if not is_past_harmless_words(case):
        return repairs
    # Nearly every long text has a doubtful repair, and a query about it costs the most.
    sure = [own for own in repairs.choices if own[0].gain > _BEYOND_DOUBT]
    if len(case.encoded.words) > _LONG_TEXT and is_far_from_flipping(case) and not sure:
        return Repairs(repairs.text, [])
    if is_much_disguised(case, repairs.text, (own[0].start for own in sure)):
        return repairs

    def tells(repair: Repair) -> bool:
        written = repairs.text[repair.start : repair.end]
        is_lost = repair.counts and may_be_lost(case, written, repair.language)
        return is_lost or _may_get_blocked(case, repair)

    # The other readings of such a stretch still speak for its writer.
    marked = ([each._replace(counts=tells(each)) for each in own] for own in repairs.choices)
    return Repairs(repairs.text, [own for own in marked if any(each.counts for each in own)])


def _may_get_blocked(case: Case, repair: Repair) -> bool:
    return repair.counts and case.vocabularies[repair.language].may_get_blocked(repair.words)


def _to_try_alone(case: Case, repairs: Repairs, nearest: Chosen) -> list[Repair]:
    counting = (each for own in repairs.choices for each in own if each.counts)
    return sorted(counting, key=partial(_rank, case, nearest))[:_MOST_TRIED_ALONE]


def _rank(case: Case, nearest: Chosen, repair: Repair) -> tuple[bool, bool, float]:
    """The likeliest to have changed the answer is least."""
    discounts = case.vocabularies[repair.language].discounts
    return discounts.keys().isdisjoint(keys_of(repair.words)), repair not in nearest, -repair.gain


def _one_for_each_stretch(repairs: Iterable[Repair]) -> Chosen:
    firsts: dict[int, Repair] = {}
    for repair in repairs:
        firsts.setdefault(repair.start, repair)
    return tuple(firsts.values())


def _mended_words(case: Case, text: str) -> list[tuple[Span, str]]:
    """Each fragment of a word that was written in pieces gets the whole of it."""
    words, new, mended = case.encoded.words, text.split(), list[tuple[Span, str]]()
    for was, now in differences([case.encoded.text[start:end] for start, end, _ in words], new):
        if own := new[now]:
            respellings = own if len(own) == len(words[was]) else repeat(" ".join(own))
            mended += zip(words[was], respellings, strict=False)
    return mended[:_MOST_MENDED]


def _concealed(case: Case) -> Iterator[str]:
    """What right-to-left overrides show, and what is hidden in characters that do not show."""

    def readings(text: str) -> list[str]:
        case.is_cut_short |= len(text) > MOST_CHARACTERS
        repairs = repairs_of(case, case.reader_of(text[:MOST_CHARACTERS]))
        return list(map(repairs.applied, [(), *repairs.likeliest(_MOST_TRIED_TOGETHER)]))

    written = case.tidied.written if case.tidied else case.encoded.text
    if displayed := as_displayed(written):
        yield from readings(displayed)
    for revealed in readings(hidden) if (hidden := hidden_text(written)) else ():
        visible = " ".join(as_shown(word.written) for word in case.reader.words.rows)
        yield f"{visible} {revealed}"
        if isinstance(case.rule, Blocking):
            yield revealed
