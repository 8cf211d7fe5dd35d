"""The words that one stretch may stand for, each with its cost."""

import math
from itertools import product

import regex

from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.text.edits import JOINED, likeliest_letters
from clozeguard.text.kinds import is_mention
from clozeguard.text.search import cheapest_readings
from clozeguard.text.stretches import Stretch
from clozeguard.text.tokens import STUB
from clozeguard.text.unicode import is_letters, mixes_scripts
from clozeguard.text.vocabulary import Vocabulary

MOST_SEARCHED = 2500
"""Characters of one text's odd stretches. One that keeps many readings open counts as more."""
LEAST_GAIN = 1.5
"""A reading counts only if it costs this much less than the writing as it stands."""

_STATES_A_CHARACTER = 50
_MOST_READINGS, _MOST_BEHIND = 8, 5.0
# The search for a longer stretch is not kept, and so can stop at a deadline.
_LONGEST_KEPT = 20
_MOST_IN_A_MENTION = 3.0
_MOST_JUNK, _SHORTEST_CORE, _JUNK, _EACH_JUNK = 3, 5, 3.0, 1.5
_LONGEST_WITH_JUNK, _BACKWARDS = 200, 3.5
_EACH_SIGN, _SEPARATED, _SHORTEST = 1.0, 3.0, 5
# What it gains to write a word in one script, whatever the word.
_MIXED_SCRIPTS = 8.0
# A star or an apostrophe may stand for anything, and a hyphen joins real words.
_UNREADABLE = regex.compile(r"[*']|\p{L}{2}[-/,.&+_]\p{L}{2}|^[@\d]\d|\d$")

Found = list[tuple[float, str]]


class Budget:
    """For the searches of one text, which are nearly all of the time that reading it takes."""

    def __init__(self) -> None:
        self.is_spent = False
        """Whether a stretch had to be left as it was."""
        self._left = MOST_SEARCHED
        self._found: dict[tuple[Vocabulary, str, float], Found] = {}

    def readings(self, stretch: Stretch, vocabulary: Vocabulary, deadline: Deadline) -> Found:
        """Cheapest first."""
        written, cost = stretch.written, stretch.cost
        if (key := (vocabulary, written, cost)) not in self._found:
            deadline.check()
            if len(written) > self._left:
                self.is_spent = True
                return []
            if len(written) <= _LONGEST_KEPT:
                self._found[key], states = vocabulary.recall(_readings, written, cost)
            else:
                self._found[key], states = _readings(written, vocabulary, cost, deadline)
            # Even for a search that was kept, or a verdict would depend on earlier texts.
            self._left -= max(len(written), math.ceil(states / _STATES_A_CHARACTER))
            self.is_spent |= self._left < 0
        return self._found[key]


def undue_discount(written: str, words: str, vocabulary: Vocabulary) -> float:
    """Most stubs are a step from a word that gets texts blocked. Few are its very consonants."""
    has_lost_vowels = len(written) == STUB and written == "".join(
        char for char in words if char not in vocabulary.alphabet.vowels
    )
    return vocabulary.discount(words) * (len(written) <= STUB and not has_lost_vowels)


def disguise_cost(cost: float, words: str, vocabulary: Vocabulary) -> float:
    """The part of a reading's cost that is for its changes, and not for its words."""
    return max(cost - sum(map(vocabulary.reading_cost, words.split())), 0)


def _readings(
    written: str, vocabulary: Vocabulary, cost: float, deadline: Deadline = NO_DEADLINE
) -> tuple[Found, int]:
    """With the number of states that the search visited."""
    limit, most_states = cost - LEAST_GAIN, MOST_SEARCHED * _STATES_A_CHARACTER
    best, states = cheapest_readings(
        written, vocabulary, limit, _MOST_READINGS, deadline, most_states
    )
    listed = [each for each in best if each[0] < best[0][0] + _MOST_BEHIND and each[1] != written]
    # The search spells only the words of a list.
    found = [
        *listed,
        *_as_compounds(listed, written, vocabulary),
        *_literally(written, cost, listed, vocabulary),
        *without_junk(written, vocabulary),
        *backwards(written, vocabulary),
    ]
    if is_mention(written):
        # Its @ may be an a, but with further changes some language has a word for any name.
        found = [each for each in found if disguise_cost(*each, vocabulary) <= _MOST_IN_A_MENTION]
    if len(written) <= STUB:
        found = [(own + undue_discount(written, words, vocabulary), words) for own, words in found]
    cheapest = {words: own for own, words in sorted(found, reverse=True)}
    return sorted((own, words) for words, own in cheapest.items() if own < limit), states


def _literally(written: str, as_written: float, found: Found, vocabulary: Vocabulary) -> Found:
    """Each sign as the letter that it looks like, where that is a form of some known word."""
    word = likeliest_letters(written, vocabulary.alphabet)
    is_found = any(word == words.replace(" ", "") for _, words in found)
    if is_found or word == written or len(word) < _SHORTEST or word in vocabulary.readings:
        return []
    is_mixed = not found and len(word) == len(written) and mixes_scripts(written)
    is_built = vocabulary.knows(word) or vocabulary.morphology.cost(word) < math.inf
    if _UNREADABLE.search(written) or not (is_mixed or is_built):
        return []
    signs = sum(char not in written for char in word)
    cost = vocabulary.cost(word) + _EACH_SIGN * signs + _SEPARATED * (len(word) < len(written))
    return [(min(cost, as_written - _MIXED_SCRIPTS) if is_mixed else cost, word)]


def _as_compounds(found: Found, written: str, vocabulary: Vocabulary) -> Found:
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


def backwards(written: str, vocabulary: Vocabulary) -> Found:
    word = likeliest_letters(written, vocabulary.alphabet)[::-1]
    is_a_word = len(word) == len(written) > STUB and word in vocabulary.readings
    signs = sum(not is_letters(char) for char in written)
    return [(_BACKWARDS + signs + vocabulary.readings[word], word)] if is_a_word else []


def without_junk(written: str, vocabulary: Vocabulary) -> Found:
    """A word with stray characters stuck to its ends. The same ones on both sides cost less."""
    found = []
    if " " in written or len(written) > _LONGEST_WITH_JUNK or vocabulary.knows(written):
        return []
    for before, after in product(range(_MOST_JUNK + 1), repeat=2):
        core = written[before : len(written) - after]
        is_mirrored = sorted(written[:before]) == sorted(written[len(written) - after :])
        is_long_enough = len(core) >= max(_SHORTEST_CORE - is_mirrored, before + after + 1)
        if (
            before + after
            and is_long_enough
            and (word := likeliest_letters(core, vocabulary.alphabet)) in vocabulary.readings
        ):
            junk = _JUNK + _EACH_JUNK * (before if is_mirrored else 2 * (before + after))
            signs = sum(not is_letters(char) for char in core)
            found.append((junk + signs + vocabulary.readings[word], word))
    return found
