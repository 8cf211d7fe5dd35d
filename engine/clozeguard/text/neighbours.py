"""The words that plain letters are near, by look-ups that take a fraction of a search's time.

A word's skeleton is its consonants, with those that sound alike as one. A respelling mostly keeps
the skeleton, or is one slip from the word, or runs it into other letters.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import regex
from rapidfuzz.distance import OSA, LCSseq

from clozeguard.text.edits import likeliest_letters
from clozeguard.text.kinds import is_mention
from clozeguard.text.readings import LEAST_GAIN, backwards, without_junk
from clozeguard.text.vocabulary import Vocabulary

# As costs: a respelling that keeps the skeleton, each further change in it, and a slip.
_SAME_SKELETON, _EACH_CHANGE, _SLIP = 1.0, 1.5, 4.0
_EACH_KEPT = 3.0
_SHORTEST_PART, _LONGEST_PART, _STRAY_LETTER = 2, 14, 6.0
_LONGEST_WITH_A_SLIP, _MOST_BEHIND = 16, 6.0
# A skeleton takes every c for a k.
_SOFT_C = regex.compile(r"ss?(?=[ei])|ss")
# Ordinary writing has these between its words: punctuation, pictures, a tag's sign and years.
_BETWEEN_WORDS = regex.compile(
    r"[ ,;:/&'\"()\u2013\u2014\u2026\u201c\u201d-]+#?|\.+\??#?|\?\.*#?|(?:19|20)\d\d"
    r"|[\p{Extended_Pictographic}\p{Emoji_Modifier}\ufe0f\u200d]+#?"
)


def neighbours(written: str, vocabulary: Vocabulary, cost: float) -> Sequence[str] | None:
    """Likeliest first. None where it has signs that only the search can read."""
    if is_mention(written):
        word = likeliest_letters(written, vocabulary.alphabet)
        return [word] if word in vocabulary.readings else []
    parts = _BETWEEN_WORDS.split(written)
    if not vocabulary.alphabet.letters.issuperset(letters := "".join(parts)):
        return None
    found = _near(letters, cost, vocabulary)
    for part in parts if parts[1:] and " " not in written else ():
        found += _near(part, vocabulary.cost(part), vocabulary) if part[2:] else ()
    limit = min(found, default=(0.0, ""))[0] + _MOST_BEHIND
    # Those costs are low, so as to miss no word. But letters are dropped more often than changed.
    found.sort(key=lambda each: each[0] - _EACH_KEPT * LCSseq.similarity(letters, each[1]))
    near = (words for own, words in found if own < limit)
    return [words for words in dict.fromkeys(near) if words not in (written, " ".join(parts))]


def _near(letters: str, cost: float, vocabulary: Vocabulary) -> list[tuple[float, str]]:
    """Each with about how much dearer it is than the writing, which is below 0."""
    readings, limit = vocabulary.readings, cost - LEAST_GAIN
    squeezed = vocabulary.alphabet.squeezed(letters)
    found = [
        (readings[word] + _SAME_SKELETON + _EACH_CHANGE * OSA.distance(squeezed, word), word)
        for form in dict.fromkeys([letters, _SOFT_C.sub("c", letters)])
        for word in vocabulary.by_skeleton.get(vocabulary.alphabet.skeleton(form), "").split()
    ]
    if len(letters) <= _LONGEST_WITH_A_SLIP:
        found += ((readings[word] + _SLIP, word) for word in _slips(letters, vocabulary))
    found += backwards(letters, vocabulary)
    if letters in readings:
        found.append((readings[letters], letters))
    if not vocabulary.knows(letters):
        found += [_parted(letters, readings), *without_junk(letters, vocabulary)]
    return [(own - cost, words) for own, words in found if own < limit]


def _slips(letters: str, vocabulary: Vocabulary) -> Iterator[str]:
    """The words that have one letter more, fewer, changed or out of turn."""
    tries = []
    for at in range(len(letters) + 1):
        if not (entry := vocabulary.beginnings[start := letters[:at]]):
            break
        rest, later = letters[at:], letters[at + 1 :]
        tries += [start + later, start + later[:1] + rest[:1] + later[1:]]
        tries += [f"{start}{letter}{end}" for letter in entry[1] for end in (rest, later)]
    return filter(vocabulary.readings.__contains__, tries)


def _parted(letters: str, readings: Mapping[str, float]) -> tuple[float, str]:
    """The cheapest words in a run of letters, less any that stray."""
    best = [(0.0, "")] + [(math.inf, "")] * len(letters)
    for start in range(len(letters)):
        cost, words = best[start]
        best[start + 1] = min(best[start + 1], (cost + _STRAY_LETTER, words))
        for end in range(start + _SHORTEST_PART, min(start + _LONGEST_PART, len(letters)) + 1):
            if (word := letters[start:end]) in readings:
                best[end] = min(best[end], (cost + readings[word], f"{words} {word}"))
    return best[-1][0] if best[-1][1] else math.inf, best[-1][1].lstrip()
