"""The words that the models know whole, by which the search for swaps tells a typo."""

import re
from collections import defaultdict
from collections.abc import Iterable

from rapidfuzz import process
from rapidfuzz.distance import OSA

from clozeguard.text.unicode import in_case_of

# Digits too, since attacks write them for letters.
_LETTERS = re.compile(r"[^\W_]+")
# Almost any shorter string is one edit from some word.
_SHORTEST_TYPO = 3


class Lexicon:
    def __init__(self, words: Iterable[str] = ()) -> None:
        """`words` are in lower case, commonest first."""
        self._known = dict.fromkeys(words)
        self._near_in_length: dict[int, list[str]] = defaultdict(list)
        for word in self._known:
            for length in range(len(word) - 1, len(word) + 2):
                self._near_in_length[length].append(word)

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
        mended = in_case_of(part[0], nearest[0])
        return word[: part.start()] + mended + word[part.end() :]

    def _unknown_parts(self, word: str) -> list[re.Match[str]]:
        return [
            part
            for part in _LETTERS.finditer(word)
            if len(part[0]) >= _SHORTEST_TYPO
            and not part[0].isdigit()
            and part[0].lower() not in self._known
        ]
