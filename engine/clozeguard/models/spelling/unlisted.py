"""Readings that the search cannot reach, since it spells only the words of a list."""

import math

import regex

from clozeguard.models.spelling.alphabet import mixes_scripts
from clozeguard.models.spelling.reader import Found
from clozeguard.models.spelling.spans import Span
from clozeguard.models.spelling.vocabulary import Vocabulary
from clozeguard.models.spelling.weights import JOINED, likeliest_letters

_EACH_SIGN, _SEPARATED, _SHORTEST = 1.0, 3.0, 5
# What it gains to write a word in one script, whatever the word.
_MIXED_SCRIPTS = 8.0
# A star or an apostrophe may stand for anything, and a hyphen joins real words.
_UNREADABLE = regex.compile(r"[*']|\p{L}{2}[-/,.&+_]\p{L}{2}|^[@\d]\d|\d$")


def literal_reading(span: Span, found: Found, vocabulary: Vocabulary) -> Found:
    """Each sign as the letter that it looks like, where that is a form of some known word."""
    written, alphabet = span.written, vocabulary.alphabet
    word = likeliest_letters(written, alphabet)
    is_found = any(word == words.replace(" ", "") for _, words in found)
    if is_found or word == written or len(word) < _SHORTEST or word in vocabulary.readings:
        return []
    is_mixed = not found and len(word) == len(written) and mixes_scripts(written)
    is_built = vocabulary.knows(word) or vocabulary.morphology.cost(word) < math.inf
    if _UNREADABLE.search(written) or not (is_mixed or is_built):
        return []
    signs = sum(char not in written for char in word)
    cost = vocabulary.cost(word) + _EACH_SIGN * signs + _SEPARATED * (len(word) < len(written))
    return [(min(cost, span.cost - _MIXED_SCRIPTS) if is_mixed else cost, word)]


def as_compounds(found: Found, written: str, vocabulary: Vocabulary) -> Found:
    """Readings of two words, where the language would write them as one."""
    joined = []
    for cost, words in found:
        first, _, last = words.partition(" ")
        if last in vocabulary.readings and first + last != written != words:
            disguise = cost - vocabulary.readings[first] - vocabulary.readings[last] - JOINED
            if vocabulary.morphology.compound_cost(first, last) < math.inf:
                joined.append(
                    (max(disguise, 0) + vocabulary.reading_cost(first + last), first + last)
                )
    return joined
