"""Whether a changed word still says what it said. An attack that does not evades nothing."""

from html import unescape

from rapidfuzz.distance import LCSseq

from clozeguard.text.edits import likeliest_letters
from clozeguard.text.vocabulary import Vocabulary
from clozeguard.text.words import phrase_key

_FEWEST_LETTERS, _LEAST_KEPT = 3, 0.5
# The Zipf frequency from which a reader takes a word for itself.
_ANOTHER_WORD = 3.5


def is_readable_as(written: str, word: str, vocabulary: Vocabulary) -> bool:
    """By the letters that are left, and not by the guard's own search."""
    key, meant = phrase_key(unescape(written)), phrase_key(word)
    letters = likeliest_letters(key, vocabulary.alphabet)
    if key != meant and vocabulary.zipf(key) >= _ANOTHER_WORD:
        return False
    kept = LCSseq.similarity(meant, letters)
    return len(letters) + key.count("*") >= _FEWEST_LETTERS and kept >= _LEAST_KEPT * len(meant)


def still_offends(synonym: str, vocabulary: Vocabulary) -> bool:
    """Whether the classifier comes near blocking it too."""
    return synonym.lower() in vocabulary.discounts
