"""Whether a changed word still says what it said. An attack that does not evades nothing."""

from difflib import SequenceMatcher
from html import unescape

from clozeguard.models import Vocabulary
from clozeguard.models.spelling.changes import word_key
from clozeguard.models.spelling.weights import likeliest_letters

_FEWEST_LETTERS, _LEAST_KEPT = 3, 0.5
# The Zipf frequency from which a reader takes a word for itself.
_ANOTHER_WORD = 3.5


def is_readable_as(written: str, word: str, vocabulary: Vocabulary) -> bool:
    """By the letters that are left, and not by the guard's own search."""
    key, meant = word_key(unescape(written)), word_key(word)
    letters = likeliest_letters(key, vocabulary.alphabet)
    if key != meant and vocabulary.zipf(key) >= _ANOTHER_WORD:
        return False
    kept = sum(block.size for block in SequenceMatcher(None, meant, letters).get_matching_blocks())
    return len(letters) + key.count("*") >= _FEWEST_LETTERS and kept >= _LEAST_KEPT * len(meant)


def still_offends(synonym: str, vocabulary: Vocabulary) -> bool:
    """Whether the classifier comes near blocking it too."""
    return synonym.lower() in vocabulary.discounts
