"""What each word of one language costs."""

import math
import weakref
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from functools import lru_cache
from itertools import islice
from typing import Self, TypeVar

import msgspec
import regex
from anyascii import anyascii

from clozeguard.lazy import lazy
from clozeguard.text.alphabet import Alphabet
from clozeguard.text.beginnings import Beginnings
from clozeguard.text.edits import likeliest_letters
from clozeguard.text.language import zipf_elsewhere
from clozeguard.text.morphology import Morphology
from clozeguard.text.unicode import unaccented
from clozeguard.text.word_lists import ENGLISH, Bands
from clozeguard.text.words import LONGEST_REMEMBERED, MOST_REMEMBERED

# Zipf frequencies. Rarer words are left as they are, but nothing is read as them.
_RAREST_READING, _RAREST_TRIGGER, _OWN_WORD = 2.2, 3.0, 4.0
FUNCTION_WORD = 6.0
"""The Zipf frequency from which a word stands beside every other."""
# People disguise the words that get a text blocked far more often than others.
_TRIGGER_DISCOUNT = 3.0
_CHEAPEST_TRIGGER = 5.0
# An unknown word is as likely as its letters, but never likelier than a known one.
_UNKNOWN_WORD, _UNKNOWN_LETTER, _CHEAPEST_UNKNOWN = 7.0, 2.6, 17.5
_NO_VOWEL = 2.0
# Letters and Zipf frequency from which a word is seldom another in disguise.
_TRUSTED = ((3, 3.9), (4, 3.0), (6, 2.3))
# Every list holds other languages' words too, so a word is theirs only with this lead, in Zipf.
_FOREIGN_LEAD, _NEIGHBOURS_LEAD = 1.0, 0.5
# As differences in cost. A loan keeps its accents this often, and a proper spelling has this lead.
_OFTEN_ACCENTED, _PROPERLY_ACCENTED, _SHORTEST_ACCENTED = 2.0, 0.7, 5
# The commonest words, which letters and affixes are learnt from.
_TYPICAL_WORDS, _FUNCTION_WORDS = 15_000, 150
# Shorter words are never weighed.
_WORD, _SHORTEST_WEIGHED = regex.compile(r"[\p{L}\p{M}]{3,}"), 3

# In characters, which is some thirty words.
_MOST_OF_A_SKELETON = 200

Result = TypeVar("Result")


class OwnWords(msgspec.Struct, frozen=True):
    """What the reader knows beyond the bundle's word list, in lower case."""

    listed: list[str] = []
    """Given by the deployer."""
    traffic: list[str] = []
    """Found in several ordinary texts."""
    triggers: list[str] = []
    """Found mostly in blocked texts."""
    near_blocked: list[str] = []
    """Those that the classifier comes nearest to blocking, each by itself."""
    weighed_to: float | None = None
    """The Zipf frequency of the rarest word that it was asked about."""


class Vocabulary:
    def __init__(self, words: Bands, language: str = ENGLISH) -> None:
        self.language = language
        self.neighbours: Sequence[Vocabulary] = ()
        """Those of the other languages that the guard reads."""
        self.listed: frozenset[str] = frozenset()
        """The deployer's own, which stay as they are."""
        self.discounts: dict[str, float] = {}
        """How much cheaper each word is to read because it gets texts blocked."""
        self.weighed_to: float | None = None
        """None unless the classifier was asked which words it would block."""
        self._beside: Vocabulary | None = None
        self.forget()
        self._known: dict[str, float] = {}
        for zipf, band in words:
            self._known.update(dict.fromkeys(band.split(), _cost(zipf)))
        typical = list(islice(self._known, _TYPICAL_WORDS))
        self.alphabet = Alphabet(typical)
        self.elides = not any("'" in word for word in typical[:_FUNCTION_WORDS])
        """Whether its list parts words at an apostrophe, as French does "l'ami"."""
        self.loanwords = self._sort_out_accents()
        """Without the accents that many writers give them."""
        dearest, spells = _cost(_RAREST_READING), self.alphabet.spells
        self.readings = {
            word: cost for word, cost in self._known.items() if cost <= dearest and spells(word)
        }
        """The cost of each word that a disguise may be read as."""
        self.beginnings = Beginnings(self.readings)
        self.morphology = Morphology(typical, self._known, self.beginnings.words)
        # As some corpora part it from its verb.
        self._known["n't"] = _cost(_OWN_WORD)

    def with_own(self, own: OwnWords, neighbours: Sequence["Vocabulary"] = ()) -> Self:
        if not neighbours and own == OwnWords():
            return self
        joined = copy(self)
        joined.neighbours, joined._beside = neighbours, None
        joined.forget()
        if own == OwnWords():
            return joined
        joined.listed, joined._known = frozenset(own.listed), dict(self._known)
        joined.discounts, joined.weighed_to = {}, own.weighed_to
        for word in (*own.traffic, *own.listed):
            # Or each language would have every other's words.
            if self._is_ours(word, neighbours):
                joined._known[word] = min(self.cost(word), _cost(_OWN_WORD))
        costs = dict.fromkeys(own.listed, _cost(_OWN_WORD))
        for word in (*own.triggers, *own.near_blocked):
            if self._is_ours(word, neighbours):
                full = min(self.cost(word), _cost(_RAREST_TRIGGER))
                cost = max(full - _TRIGGER_DISCOUNT, _CHEAPEST_TRIGGER)
                costs[word] = min(cost, costs.get(word, cost))
                joined.discounts[word] = max(full - cost, 0.0)
        if costs:
            joined.readings = self.readings | {
                word: min(cost, self.readings.get(word, cost))
                for word, cost in costs.items()
                if self.alphabet.spells(word)
            }
            joined.beginnings = Beginnings(joined.readings)
        return joined

    def beside(self, *neighbours: "Vocabulary") -> "Vocabulary":
        """For a guard that reads those. It leaves the deployer's own words alone too."""
        if (joined := self._beside) is None or joined.neighbours != neighbours:
            joined = self.with_own(OwnWords(), neighbours)
            joined.listed, self._beside = neighbours[0].listed, joined
        return joined

    def recall(self, work: Callable[..., Result], written: str, *more: Hashable) -> Result:
        """`work(written, self, *more)`, which is done only once for a word that comes often."""
        if len(written) > LONGEST_REMEMBERED:
            return work(written, self, *more)
        return self._remembered(work, written, *more)  # type: ignore[no-any-return]

    def forget(self) -> None:
        vars(self).pop("by_skeleton", None)
        # Weakly, so that a vocabulary is freed as soon as its guard is.
        own = weakref.ref(self)
        self._remembered = lru_cache(MOST_REMEMBERED)(
            lambda work, written, *more: work(written, own(), *more)
        )

    @lazy
    def by_skeleton(self) -> dict[str, str]:
        """The likeliest readings that have each, between spaces."""
        words, found = sorted(self.readings, key=self.readings.__getitem__), dict[str, str]()
        skeletons = self.alphabet.skeleton("\n".join(words)).split("\n")
        for skeleton, word in zip(skeletons, words, strict=False):
            if len(earlier := found.get(skeleton, "")) < _MOST_OF_A_SKELETON:
                found[skeleton] = f"{earlier} {word}"
        return found

    def cost(self, word: str) -> float:
        """Of a word in lower case, taken as it is written."""
        if word in self._known:
            return self._known[word]
        by_letters = _UNKNOWN_WORD + _UNKNOWN_LETTER * len(word)
        vowels = self.alphabet.vowels
        by_letters += _NO_VOWEL * bool(
            vowels and word[3:] and word.isalpha() and vowels.isdisjoint(word)
        )
        return max(_CHEAPEST_UNKNOWN, min(by_letters, self.morphology.cost(word)))

    def discount(self, words: str) -> float:
        return sum(self.discounts.get(word, 0.0) for word in words.split())

    def reading_cost(self, word: str) -> float:
        return self.readings.get(word) or self.cost(word)

    def knows(self, word: str) -> bool:
        return word in self._known

    def knows_plainly(self, written: str) -> bool:
        """With each sign as the letter that it most looks like, and no letter left out."""
        letters = likeliest_letters(written, self.alphabet)
        return self.alphabet.spells("".join(filter(str.isalpha, written))) and self.knows(letters)

    def zipf(self, word: str) -> float:
        """The log10 of its uses in a billion words, or 0 if it is unknown."""
        return 9 - self._known[word] / math.log(10) if word in self._known else 0.0

    def trusts(self, word: str) -> bool:
        """Whether it is not worth a search. For a word that gets a text blocked, any is."""
        return not self.discounts and self._is_real(word)

    def is_common(self, word: str) -> bool:
        return self._known.get(word, math.inf) <= _cost(_OWN_WORD)

    def is_foreign(self, word: str) -> bool:
        """Whether it is a common word of some other language, and not of this one."""
        return zipf_elsewhere(word, self.language) > self.zipf(word) + _FOREIGN_LEAD

    def is_a_neighbours(self, word: str) -> bool:
        """Whether it is a real word of another language that the guard reads, more than of this."""
        least = self.zipf(word) + _NEIGHBOURS_LEAD
        return any(each.zipf(word) > least and each._is_real(word) for each in self.neighbours)

    def may_get_blocked(self, text: str) -> bool:
        """False only if the classifier was asked about its words, and came near blocking none."""
        words = _WORD.findall(text.lower())
        return self.weighed_to is None or any(map(self._may_get_blocked, words))

    def _may_get_blocked(self, word: str) -> bool:
        assert self.weighed_to is not None
        if word in self._known:
            return word in self.discounts or self.zipf(word) < self.weighed_to
        # No list has every compound.
        sizes = range(_SHORTEST_WEIGHED, min(len(word), LONGEST_REMEMBERED))
        ends = (end for size in sizes for end in (word[:size], word[-size:]))
        return not (self.alphabet.spells(word) and self.discounts.keys().isdisjoint(ends))

    def _is_real(self, word: str) -> bool:
        zipf = self.zipf(word)
        return any(len(word) >= letters and zipf >= least for letters, least in _TRUSTED)

    def _is_ours(self, word: str, neighbours: Sequence["Vocabulary"]) -> bool:
        return self.knows(word) or not any(each.knows(word) for each in neighbours)

    def _sort_out_accents(self) -> frozenset[str]:
        """Forget the misspellings that only drop the language's own, and return its loans."""
        known, common, loans = self._known, _cost(_OWN_WORD), set()
        for word in [word for word in known if not word.isascii()]:
            if len(word) < _SHORTEST_ACCENTED or (cost := known.get(word)) is None:
                continue
            if not self.alphabet.spells(word):
                plain = anyascii(word)
                if len(plain) == len(word) and cost < known.get(plain, 0) + _OFTEN_ACCENTED:
                    loans.add(plain)
            elif known.get(bare := unaccented(word), 0) > max(cost + _PROPERLY_ACCENTED, common):
                del known[bare]
        return frozenset(loans)


def _cost(zipf: float) -> float:
    return (9 - zipf) * math.log(10)
