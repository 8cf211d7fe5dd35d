"""What each word costs, and which words a beginning can become."""

import math
import re
from collections.abc import Callable, Hashable, Iterable
from copy import copy
from functools import cache
from typing import Any, Self, TypeVar, cast

from anyascii import anyascii

from clozeguard.bundle import LEXICON, Bundle, OwnWords
from clozeguard.bundle.word_list import WORD_LIST, WordList, installed_word_list, read_word_list

# Zipf frequencies. Rarer words are left as they are, but nothing is read as them.
_RAREST_READING, _RAREST_TRIGGER, _OWN_WORD = 2.2, 3.0, 4.0
# People disguise the words that get a text blocked far more often than others.
_TRIGGER_DISCOUNT = 3.0
_CHEAPEST_TRIGGER = 5.0
# An unknown word is as likely as its letters, but never likelier than a known one.
_UNKNOWN_WORD, _UNKNOWN_LETTER, _CHEAPEST_UNKNOWN = 7.0, 2.6, 17.5
# Letters and Zipf frequency from which a word is seldom another in disguise.
_TRUSTED = ((3, 3.9), (4, 3.0), (6, 2.3))
# No list has every "unmemorable" and "irritatingly".
_AFFIX, _SHORTEST_STEM = 6.0, 4
_PREFIXES = ("un", "in", "non", "dis", "mis", "anti", "over", "ultra", "re", "de", "")
_SUFFIXES = (
    *((suffix, "") for suffix in ("", "s", "ly", "ness", "less", "ish", "y", "er", "ed", "ing")),
    *(("ly", "le"), ("ily", "y"), ("ier", "y"), ("iest", "y"), ("iness", "y"), ("ing", "e")),
)
# A word is a loan if it keeps its accents this often, as a difference in cost.
_OFTEN_ACCENTED = 2.0
# Shorter words are never weighed.
_WORD, _SHORTEST_WEIGHED = re.compile(r"[^\W\d_]{3,}"), 3
_LONGEST_REMEMBERED, _MOST_REMEMBERED = 32, 32_768

Result = TypeVar("Result")


class Vocabulary:
    def __init__(self, words: WordList) -> None:
        self.foreign = frozenset(words.other_languages.split())
        self.listed: frozenset[str] = frozenset()
        """The deployer's own, which stay as they are."""
        self._known: dict[str, float] = {}
        self.discounts: dict[str, float] = {}
        """How much cheaper each word is to read because it gets texts blocked."""
        self._weighed_to: float | None = None
        self.readings: dict[str, float] = {}
        """The cost of each word that a disguise may be read as."""
        self.beginnings: dict[str, tuple[float, str]] = {}
        """The cost of the cheapest word that starts so, and the letters that may come next."""
        self.remembered: dict[Hashable, Any] = {}
        for zipf, band in words.english:
            cost, members = _cost(zipf), band.split()
            self._known.update(dict.fromkeys(members, cost))
            if zipf >= _RAREST_READING:
                self._add_readings(members, cost)
        self.loanwords = frozenset(
            plain
            for word, cost in self._known.items()
            if not word.isascii() and len(plain := anyascii(word)) == len(word) > _SHORTEST_STEM
            if cost < self._known.get(plain, 0) + _OFTEN_ACCENTED
        )
        """Without the accents that many writers give them."""
        # As some corpora part it from its verb.
        self._known["n't"] = _cost(_OWN_WORD)
        # Many beginnings have the same entry.
        shared: dict[tuple[float, str], tuple[float, str]] = {}
        for beginning, entry in self.beginnings.items():
            self.beginnings[beginning] = shared.setdefault(entry, entry)

    def with_own(self, own: OwnWords) -> Self:
        joined = copy(self)
        if own == OwnWords():
            return joined
        joined.listed, joined._known = frozenset(own.listed), dict(self._known)
        joined.discounts, joined.remembered, joined._weighed_to = {}, {}, own.weighed_to
        if own.listed or own.triggers or own.near_blocked:
            joined.readings, joined.beginnings = dict(self.readings), dict(self.beginnings)
        for word in (*own.traffic, *own.listed):
            joined._known[word] = min(self.cost(word), _cost(_OWN_WORD))
        joined._add_readings(own.listed, _cost(_OWN_WORD))
        for word in (*own.triggers, *own.near_blocked):
            full = min(self.cost(word), _cost(_RAREST_TRIGGER))
            joined._add_readings([word], cost := max(full - _TRIGGER_DISCOUNT, _CHEAPEST_TRIGGER))
            joined.discounts[word] = max(full - cost, 0.0)
        return joined

    def recall(
        self, work: Callable[[str, Self], Result], written: str, key: Hashable = None
    ) -> Result:
        """Do some work on a word only once, since the same ones come in text after text.

        `key` names the work, where the function is made anew for each call.
        """
        try:
            return cast(Result, self.remembered[key or work, written])
        except KeyError:
            result = work(written, self)
        if len(written) <= _LONGEST_REMEMBERED:
            if len(self.remembered) >= _MOST_REMEMBERED:
                self.remembered.clear()
            self.remembered[key or work, written] = result
        return result

    def cost(self, word: str) -> float:
        """Of a word in lower case, taken as it is written."""
        if word in self._known:
            return self._known[word]
        stems = (self._known[stem] + _AFFIX for stem in _stems(word) if stem in self._known)
        return max(_CHEAPEST_UNKNOWN, min([_UNKNOWN_WORD + _UNKNOWN_LETTER * len(word), *stems]))

    def knows(self, word: str) -> bool:
        return word in self._known

    def zipf(self, word: str) -> float:
        """The log10 of its uses in a billion words, or 0 if it is unknown."""
        return 9 - self._known[word] / math.log(10) if word in self._known else 0.0

    def trusts(self, word: str) -> bool:
        """Whether it is not worth a search. For a word that gets a text blocked, any is."""
        zipf = 0.0 if self.discounts else self.zipf(word)
        return any(len(word) >= letters and zipf >= least for letters, least in _TRUSTED)

    def may_get_blocked(self, text: str) -> bool:
        """False only if the classifier was asked about its words, and came near blocking none."""
        words = _WORD.findall(text.lower())
        return self._weighed_to is None or any(map(self._may_get_blocked, words))

    def _may_get_blocked(self, word: str) -> bool:
        assert self._weighed_to is not None
        if word in self._known:
            return word in self.discounts or self.zipf(word) < self._weighed_to
        # No list has every compound.
        sizes = range(_SHORTEST_WEIGHED, min(len(word), _LONGEST_REMEMBERED))
        ends = (end for size in sizes for end in (word[:size], word[-size:]))
        return not (word.isascii() and self.discounts.keys().isdisjoint(ends))

    def is_common(self, word: str) -> bool:
        return self._known.get(word, math.inf) <= _cost(_OWN_WORD)

    def _add_readings(self, words: Iterable[str], cost: float) -> None:
        for word in filter(str.isascii, words):
            self.readings[word] = min(cost, self.readings.get(word, cost))
            # From its end, as far as the first beginning that has nothing to learn.
            for end in range(len(word), -1, -1):
                cheapest, following = self.beginnings.get(word[:end], (math.inf, ""))
                letter = word[end : end + 1]
                if cheapest <= cost and letter in following:
                    break
                following += "" if letter in following else letter
                self.beginnings[word[:end]] = (min(cost, cheapest), following)


def vocabulary_of(bundle: Bundle) -> Vocabulary:
    """Bundles with the same list share one, since it takes half a second to build."""
    key = bundle.manifest.resources.get(WORD_LIST) or bundle.manifest.files[LEXICON]
    if key not in _BUILT:
        _BUILT[key] = Vocabulary(read_word_list(bundle))
    return _BUILT[key]


_BUILT: dict[str, Vocabulary] = {}


@cache
def installed_vocabulary() -> Vocabulary:
    return Vocabulary(installed_word_list())


def _stems(word: str) -> list[str]:
    return [
        stem
        for prefix in _PREFIXES
        if word.startswith(prefix)
        for suffix, ending in _SUFFIXES
        if word.endswith(suffix)
        if len(stem := word.removeprefix(prefix).removesuffix(suffix) + ending) >= _SHORTEST_STEM
    ]


def _cost(zipf: float) -> float:
    return (9 - zipf) * math.log(10)
