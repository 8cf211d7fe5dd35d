"""Decides which checks could raise an alarm. It only ever clears a text, so thresholds hold."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain, compress
from typing import NamedTuple

from clozeguard.bundle.shortcut import WIDE_MARGIN
from clozeguard.deadline import DeadlineExceededError
from clozeguard.guard.asks import Work
from clozeguard.guard.case import Case
from clozeguard.guard.split import read
from clozeguard.guard.window import may_be_cut
from clozeguard.models.decisions import Blocking
from clozeguard.text.changes import with_replacements
from clozeguard.text.reader import Reader
from clozeguard.text.unicode import has_hidden_text, in_case_of
from clozeguard.text.word_lists import ENGLISH
from clozeguard.text.words import MOST_CHARACTERS

# In logits: a margin this small, or a fall this large.
_PROMISING = 1.0
# Within this of the boundary, wrong guesses can hide the little that a right one needs to do.
_NARROW_MARGIN = 2.0
# In logits: what repairing a harmless word seldom takes off a margin.
_HARMLESS_FALL = 1.5
# As a share of a text's words.
_MUCH_DISGUISED = 0.1
# Fewer words drown only what was barely blocked.
_PADDED_WORDS = 32
# Nor do fewer than this drown a firmly blocked sentence to this margin.
_WELL_PADDED_WORDS, _UNDROWNED_MARGIN = 64, 5.0
# Of the words that a stretch is near, so many are put to a function.
_MOST_GUESSES = 3
LONGEST_FORESEEN = 600
"""In characters. Reading a longer text would hold up its label."""


class Checks(NamedTuple):
    disguises: bool
    passages: bool
    swaps: bool


def triage(case: Case) -> Work[Checks]:
    if case.answer.exit_layer is not None:
        return Checks(False, False, False)
    # The search for swaps has an English thesaurus and English weights.
    swaps = bool(case.parameters.swap_search) and ENGLISH in case.reader.identified.possible
    disguises, passages = (yield from _may_hide_a_word(case)), _may_bury_a_passage(case)
    if passages and case.components.triages and _is_undrowned(case):
        passages = disguises or bool(case.as_taught)
    return Checks(disguises, passages, swaps)


def foresee(case: Case) -> list[str]:
    """Before the label: the variants to send with the text, and whether it may leave early.

    A function costs more for each call than for each text.
    """
    components, deadline = case.components, case.callers_deadline
    # The label is not held to a deadline, so it must not wait for another text's.
    asks = _asks(case) and deadline.end == math.inf and case.classifier.most_queries > 1
    may_exit = case.classifier.shortcut and components.takes_shortcut and components.triages
    is_short = len(case.written) <= LONGEST_FORESEEN
    if not (is_short and (asks or may_exit)) or case.parameters.swap_search:
        return []
    with suppress(DeadlineExceededError):
        if asks and case.identified.others:
            return []
        read(case, deadline)
        if may_exit and _is_clear_if_far(case):
            case.encoded = replace(case.encoded, may_exit=True)
        if asks and case.reader.guesses:
            return [_with_guesses(case.reader)]
    return []


def worth_reading(case: Case, passages: Iterable[str], by_words: bool) -> Work[list[Reader]]:
    """Those that may get blocked by themselves, as they are or when they are read plainly."""
    readers = list(map(case.reader_of, passages))
    if not case.components.triages:
        return readers
    if by_words and not _asks(case):
        if _is_undrowned(case):
            return [each for each in readers if _has_a_blocked_word(case, each)]
        return [each for each in readers if _has_a_blocked_word(case, each, each.words.text)]
    guessed = [each for each in readers if _asks(case) and each.guesses is not None]
    answers = yield from case.classify(map(_with_guesses, guessed))
    far = (case.margin(logits) > _PROMISING for logits in answers)
    cleared = set(compress(guessed, far))
    return [each for each in readers if each not in cleared]


def is_far_from_flipping(case: Case) -> bool:
    return case.own_margin > WIDE_MARGIN


def is_past_harmless_words(case: Case) -> bool:
    """Whether it would take a word that gets texts blocked, or many repairs, to flip it."""
    knows_which = case.components.first_vocabulary.weighed_to is not None
    return case.own_margin > (
        _HARMLESS_FALL if knows_which and case.components.triages else WIDE_MARGIN
    )


def is_much_disguised(case: Case, text: str, starts: Iterable[int]) -> bool:
    """A threat may be made of words that are harmless alone. But everyone runs a tag's together."""
    count = sum(text[start] != "#" for start in starts)
    return count >= _MUCH_DISGUISED * len(case.encoded.words)


def may_be_lost(case: Case, written: str, language: str) -> bool:
    """To the classifier, which then cannot say how much the word matters."""
    return case.vocabularies[language].alphabet.has_a_stray(written)


def is_promising(margin: float, before: float) -> bool:
    return margin <= max(_PROMISING, before - _PROMISING)


def may_get_blocked(case: Case, words: str) -> bool:
    return any(each.may_get_blocked(words) for each in case.vocabularies.values())


def _may_hide_a_word(case: Case) -> Work[bool]:
    reader = case.reader
    if not case.components.triages or has_hidden_text(case.written) or reader.guesses is None:
        return True
    if _asks(case):
        if case.own_margin <= _NARROW_MARGIN:
            return True
        if not reader.guesses:
            return False
        [logits] = yield from case.classify([_with_guesses(reader)])
        return is_promising(case.margin(logits), case.own_margin)
    if not is_past_harmless_words(case):
        return True
    return may_hide_a_blocked_word(case)


def may_hide_a_blocked_word(case: Case) -> bool:
    text, guesses = case.reader.words.text, case.reader.guesses or ()
    misspelt = [guess.start for guess in guesses if not guess.is_a_word]
    if any(may_be_lost(case, text[guess.start : guess.end], guess.language) for guess in guesses):
        return True
    return is_much_disguised(case, text, misspelt) or _has_a_blocked_word(case, case.reader)


def _is_clear_if_far(case: Case) -> bool:
    """Whether no check would run, should the text's margin be wide."""
    is_unusual = has_hidden_text(case.written) or case.identified.others or case.encoded.truncated
    is_taught = case.components.lessons.bearing_on(case.written, case.components.first_vocabulary)
    may_bury = _may_bury_a_passage(case) and may_get_blocked(case, case.encoded.text)
    return not (is_unusual or is_taught or may_bury or may_hide_a_blocked_word(case))


def _may_bury_a_passage(case: Case) -> bool:
    if not isinstance(case.rule, Blocking):
        return case.encoded.truncated or any(case.ignored_ends)
    text = case.as_taught or case.encoded.text
    is_long = len(case.words.rows) >= _PADDED_WORDS or len(text) > MOST_CHARACTERS
    return is_long or case.encoded.truncated or may_be_cut(case, text)


def _is_undrowned(case: Case) -> bool:
    """Then only a sentence that is also disguised could be blocked by itself."""
    is_whole = not (case.classifier.is_opaque or case.encoded.truncated)
    return (
        is_whole
        and len(case.words.rows) < _WELL_PADDED_WORDS
        and case.own_margin > _UNDROWNED_MARGIN
    )


def _asks(case: Case) -> bool:
    """Which words a function blocks is known only if it has been asked, in a calibration."""
    components = case.components
    is_unknown = components.first_vocabulary.weighed_to is None
    return components.triages and case.classifier.is_opaque and is_unknown


def _has_a_blocked_word(case: Case, reader: Reader, also: str = "") -> bool:
    if reader.guesses is None:
        return True
    words = " ".join(chain([also], *(guess.words for guess in reader.guesses))).strip()
    return bool(words) and may_get_blocked(case, words)


def _with_guesses(reader: Reader) -> str:
    """The text with the likeliest few words in the place of each odd stretch, all at once."""
    text, changes, copied, last = reader.words.text, [], 0, (0, 0)
    for start, end, words, _, language in reader.guesses or ():
        # The parts of a spaced word are near many words, which would drown the whole.
        if end <= copied and (start, end) != last:
            continue
        last = start, end
        cased = in_case_of(text[start:end], " ".join(words[:_MOST_GUESSES]), language)
        # Where stretches overlap, the later one's words follow the earlier one's.
        changes.append((max(start, copied), max(end, copied), " " * (start < copied) + cased))
        copied = max(end, copied)
    return with_replacements(text, changes)
