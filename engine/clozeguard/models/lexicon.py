"""The words that the models know whole, and what they say about a misspelt one."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable

from rapidfuzz import process
from rapidfuzz.distance import OSA

from clozeguard.deadline import NO_DEADLINE, Deadline

# Digits too, since attacks write them for letters.
_LETTERS = re.compile(r"[^\W_]+")
# Almost any shorter string is one edit from some word.
_SHORTEST_TYPO = 3
# Vocabularies hold stray letters and syllables of many scripts, but no longer words.
_REAL_WORD = 4
# An unknown word costs more than the rarest known one, and more with each letter.
_UNKNOWN_WORD_COST, _UNKNOWN_LETTER_COST = 12.0, 3.0


class Lexicon:
    def __init__(self, words: Iterable[str] = ()) -> None:
        """`words` are in lower case, commonest first."""
        self._ranks = {word: rank for rank, word in enumerate(words, start=1)}
        self._longest = max(map(len, self._ranks), default=0)
        self._alphabet = {char for word in self._ranks if len(word) >= _REAL_WORD for char in word}
        self._near_in_length: dict[int, list[str]] = defaultdict(list)
        for word in self._ranks:
            for length in range(len(word) - 1, len(word) + 2):
                self._near_in_length[length].append(word)

    def knows(self, word: str) -> bool:
        return not self._unknown_parts(word)

    def is_foreign(self, text: str) -> bool:
        """Whether most of its letters are from a script that the models have no words in."""
        letters = [char for char in text.lower() if char.isalpha()]
        return 2 * sum(char in self._alphabet for char in letters) < len(letters)

    def respell(self, word: str) -> str | None:
        """The word with its longest unknown part mended, if one edit makes that a known word."""
        part = max(self._unknown_parts(word), key=lambda part: len(part[0]), default=None)
        if part is None:
            return None
        # Of equally near words it returns the first, which is the commonest.
        choices = self._near_in_length.get(len(part[0]), [])
        nearest = process.extractOne(part[0].lower(), choices, scorer=OSA.distance, score_cutoff=1)
        if nearest is None:
            return None
        mended = nearest[0]
        if part[0].isupper():
            mended = mended.upper()
        elif part[0][0].isupper():
            mended = mended.capitalize()
        return word[: part.start()] + mended + word[part.end() :]

    def split(self, letters: str, deadline: Deadline = NO_DEADLINE) -> list[str]:
        """The likeliest words in a run of letters, if a word's chance falls with its rank."""
        costs, starts = [0.0], [0]
        for end in range(1, len(letters) + 1):
            deadline.check()
            cost, start = min(
                (costs[start] + self._cost(letters[start:end]), start)
                for start in range(max(0, end - self._longest - 1), end)
            )
            costs.append(cost)
            starts.append(start)
        words, end = [], len(letters)
        while end:
            words.append(letters[starts[end] : end])
            end = starts[end]
        return words[::-1]

    def _cost(self, word: str) -> float:
        rank = self._ranks.get(word.lower())
        return (
            math.log(10 * rank) if rank else _UNKNOWN_WORD_COST + _UNKNOWN_LETTER_COST * len(word)
        )

    def _unknown_parts(self, word: str) -> list[re.Match[str]]:
        return [
            part
            for part in _LETTERS.finditer(word)
            if len(part[0]) >= _SHORTEST_TYPO
            and not part[0].isdigit()
            and part[0].lower() not in self._ranks
        ]
