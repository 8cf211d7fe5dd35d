"""Makes a text's table of words, from what the classifier saw, in the languages that it is in."""

from functools import lru_cache
from operator import itemgetter

import numpy as np

from clozeguard.deadline import Deadline
from clozeguard.guard.asks import Work
from clozeguard.guard.case import Case
from clozeguard.text.language import Identified, identify
from clozeguard.text.reader import Reader
from clozeguard.text.tidied import Tidied
from clozeguard.text.unicode import is_invisible
from clozeguard.text.vocabularies import with_language
from clozeguard.text.word_lists import has_word_list
from clozeguard.text.words import MOST_CHARACTERS, Words

# In logits.
_SAME = 1e-4


def split(case: Case) -> Work[None]:
    if not hasattr(case, "reader"):
        yield from tidy_by_asking(case)
        read(case, case.deadline)


def tidy_by_asking(case: Case) -> Work[None]:
    """A function does not say what it ignores, but it gives the same answer without that."""
    if case.classifier.is_opaque and case.parameters.swap_search:
        text = case.encoded.text
        tries = [Tidied.of(text, each) for each in (_folded, _lower, _visible, str)]
        tries = [each for each in tries if each.text and each.text != text]
        answers = yield from case.classify(each.text for each in tries)
        for each, logits in zip(tries, answers, strict=True):
            if np.allclose(logits, case.own_logits, 0, _SAME):
                case.tidied, case.encoded = each, case.classifier.read(each.text)
                break


def tidy(case: Case, deadline: Deadline) -> None:
    """Take out what the classifier is known to ignore, so that it can hide nothing from a check."""
    if not case.tidied and (tidied := case.classifier.tidy(case.encoded, deadline)):
        case.tidied, case.encoded = tidied
        if case.is_labelled:
            case.answer = case.answer.for_words(case.encoded.words)


def read(case: Case, deadline: Deadline) -> None:
    tidy(case, deadline)
    start, end = case.encoded.span
    case.is_cut_short = end - start > MOST_CHARACTERS
    seen = case.encoded.text[start : min(end, start + MOST_CHARACTERS)]
    words = case.words if seen == case.words.text else Words(seen)
    identified = _with_further_languages(case, deadline)
    if start:
        identified = identify(words, tuple(case.vocabularies), case.vocabularies)
    case.reader = Reader(words, case.vocabularies, identified, deadline, case.search_budget)


def _with_further_languages(case: Case, deadline: Deadline) -> Identified:
    """A text is read in its own language, though the guard was not set up for that one."""
    before = case.identified
    if not (others := list(filter(has_word_list, before.others))):
        return before
    is_brief = case.components.is_for_the_edge
    for language in others:
        case.vocabularies = with_language(case.vocabularies, language, deadline, is_brief)
    after = identify(case.words, tuple(case.vocabularies), case.vocabularies)
    # A few foreign words must not end the search in the language of the rest.
    possible = before.possible | dict.fromkeys(others, 0.0) | after.possible
    return after._replace(possible=dict(sorted(possible.items(), key=itemgetter(1))))


def _lower(char: str) -> str:
    return char.lower()[0]


@lru_cache(4096)
def _visible(char: str) -> str:
    return "" if is_invisible(char) else char


def _folded(char: str) -> str:
    return _visible(_lower(char))
