"""How a language builds words that no list holds, as the words in its list show."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, permutations
from typing import TypeVar

_SHORTEST_STEM, _LONGEST_AFFIX = 4, 4
_MOST_PREFIXES, _MOST_ENDINGS = 16, 400
# Some word must end as a new one does: in the first of these many letters, for a one-letter ending.
_TAILS = (3, 4)
# An affix is one if it joins this share of the words to another.
_PRODUCTIVE, _FEWEST_STEMS = 1 / 1000, 3
_AFFIX, _SECOND_AFFIX, _COMPOUND = 6.0, 3.0, 1.0
# A language writes new compounds as one word if this share of its long words are two others.
_COMPOUNDING, _LONG_WORD = 0.23, 11
# A word begins or ends compounds if this many in the list have it there.
_FEWEST_COMPOUNDS, _MOST_LOOKED_AT = 2, 400
_LONGEST_WORD = 48

Item = TypeVar("Item")


class Morphology:
    def __init__(
        self, commonest: Sequence[str], costs: Mapping[str, float], in_order: Sequence[str]
    ) -> None:
        self._costs, self._in_order = costs, in_order
        # New words are made as the rare ones were, so affixes are learnt from a sample of all.
        sample = in_order[:: 1 + len(in_order) // len(commonest)]
        common, least = set(commonest), max(_PRODUCTIVE * len(commonest), _FEWEST_STEMS)
        cuts = [
            (word, size)
            for word in sample
            for size in range(1, min(_LONGEST_AFFIX, len(word) - _SHORTEST_STEM) + 1)
        ]
        prefixes = Counter(word[:size] for word, size in cuts if size > 1 and word[size:] in common)
        self._prefixes = ["", *_most_common(prefixes, _MOST_PREFIXES, least)]
        suffixes = Counter((word[-size:], "") for word, size in cuts if word[:-size] in common)
        self._endings: dict[str, list[str]] = defaultdict(list)
        """By each ending, those that it replaces."""
        for ending, other in _most_common(
            _alternations(commonest) | suffixes, _MOST_ENDINGS, least
        ):
            self._endings[ending].append(other)
        # Rare words include misspellings, whose ends would pass for one-letter endings.
        self._tails = {word[-_TAILS[0] :] for word in commonest}
        self._tails.update(word[-_TAILS[1] :] for word in (*commonest, *sample))
        joined = [
            [
                one
                for one, other in self._splits(word)
                if one in common and other[4:] and other in costs
            ]
            for word in sample
            if len(word) >= _LONG_WORD
        ]
        self._compounds = sum(map(bool, joined)) > _COMPOUNDING * len(joined)
        self._firsts = _most_common(Counter(chain(*joined)), _MOST_LOOKED_AT, 1)

    def cost(self, word: str) -> float:
        """Of the likeliest way to build it from known words, or infinity."""
        if len(word) > _LONGEST_WORD:
            return math.inf
        splits = self._splits(word) if self._compounds else ()
        return min([self._derived(word), *(self.compound_cost(*each) for each in splits)])

    def compound_cost(self, first: str, rest: str) -> float:
        """Infinity unless the language joins such words, which two that only meet are not."""
        is_long = min(len(first), len(rest)) >= _SHORTEST_STEM
        if not (self._compounds and is_long):
            return math.inf
        if not (self._begins_compounds(first) or self._ends_compounds(rest)):
            return math.inf
        return (
            max(self._costs.get(first, math.inf), self._costs.get(rest) or self.cost(rest))
            + _COMPOUND
        )

    def _derived(self, word: str) -> float:
        stems = (
            (bare[: len(bare) - size] + other, _AFFIX + _SECOND_AFFIX * bool(prefix and size))
            for prefix in self._prefixes
            if word.startswith(prefix) and (bare := word[len(prefix) :])
            for size in range(min(_LONGEST_AFFIX, len(bare) - _SHORTEST_STEM) + 1)
            if not size or bare[-_TAILS[size > 1] :] in self._tails
            for other in (self._endings.get(bare[-size:], ()) if size else [""])
        )
        costs = (self._costs[stem] + more for stem, more in stems if stem in self._costs)
        return min(costs, default=math.inf)

    def _splits(self, word: str) -> Iterator[tuple[str, str]]:
        """After each known word that it begins with."""
        places = range(_SHORTEST_STEM, len(word) - _SHORTEST_STEM + 1)
        return ((word[:at], word[at:]) for at in places if word[:at] in self._costs)

    def _begins_compounds(self, first: str) -> bool:
        start = bisect_left(self._in_order, first)
        longer = self._in_order[start : start + _MOST_LOOKED_AT]
        rests = (word[len(first) :] for word in longer if word.startswith(first))
        return self._are_enough(rest for rest in rests if len(rest) >= _SHORTEST_STEM)

    def _ends_compounds(self, last: str) -> bool:
        return self._are_enough(first + last for first in self._firsts)

    def _are_enough(self, words: Iterator[str]) -> bool:
        known = filter(self._costs.__contains__, words)
        return len(list(islice(known, _FEWEST_COMPOUNDS))) == _FEWEST_COMPOUNDS


def _alternations(words: Sequence[str]) -> Counter[tuple[str, str]]:
    """How many stems take both of two endings."""
    endings: dict[str, list[str]] = defaultdict(list)
    for word in words:
        for at in range(max(_SHORTEST_STEM, len(word) - _LONGEST_AFFIX), len(word) + 1):
            endings[word[:at]].append(word[at:])
    pairs = (pair for own in endings.values() if own[1:] for pair in permutations(own, 2))
    # A word that has lost its end is no new form of it.
    return Counter((one, other) for one, other in pairs if one and one[0] != other[:1])


def _most_common(counts: Counter[Item], most: int, least: float) -> list[Item]:
    return [each for each, count in counts.most_common(most) if count >= least]
