"""Reads a text as a person would, in each language that it may be in.

`repairs` is the one way in which a disguise is undone. `guesses` is its quick form, for triage.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.lazy import lazy
from clozeguard.text.edits import likeliest_letters
from clozeguard.text.language import Identified
from clozeguard.text.neighbours import neighbours
from clozeguard.text.readings import Budget
from clozeguard.text.repairs import (
    NEARLY,
    Repair,
    Repairs,
    Searched,
    best_stretches,
    oddities,
    repairs_in,
)
from clozeguard.text.stretches import Stretch, odd_stretches
from clozeguard.text.tokens import Tokens
from clozeguard.text.vocabularies import Vocabularies
from clozeguard.text.vocabulary import Vocabulary
from clozeguard.text.words import LONGEST_REMEMBERED, Words

# The most that it costs for a word to be in another language than those round it.
_SWITCH = 3.0
_SHORTEST_BORROWED, _COMMON = 4, 3.5


class Guess(NamedTuple):
    start: int
    end: int
    words: Sequence[str]
    """That the stretch is near, likeliest first."""
    is_a_word: bool
    """As it is written."""
    language: str


class Reader:
    def __init__(
        self,
        words: Words,
        vocabularies: Vocabularies,
        identified: Identified,
        deadline: Deadline = NO_DEADLINE,
        budget: Budget | None = None,
    ) -> None:
        self.words, self.identified = words, identified
        self._deadline, self._budget = deadline, budget or Budget()
        self._searched: dict[Tokens, list[Searched]] = {}
        first = vocabularies[next(iter(identified.possible or vocabularies))]
        self.tokens = Tokens(words, first, first.language not in identified.possible)
        """In the likeliest language."""
        self._odd = {self.tokens: list(odd_stretches(self.tokens, deadline))}
        for language, vocabulary in vocabularies.items():
            is_possible = language in identified.possible
            if vocabulary is not first and (is_possible or self._hides_a_word_of(vocabulary)):
                tokens = Tokens(words, vocabulary, not is_possible)
                self._odd[tokens] = list(odd_stretches(tokens, deadline))

    @classmethod
    def of(cls, text: str, vocabulary: Vocabulary, deadline: Deadline = NO_DEADLINE) -> Self:
        """In one language, whatever the text is in."""
        name = vocabulary.language
        return cls(Words(text), {name: vocabulary}, Identified(name, {name: 0.0}), deadline)

    @lazy
    def guesses(self) -> list[Guess] | None:
        """In order, the longest first. None where only the search can tell."""
        found = []
        for tokens, stretches in self._odd.items():
            rendered = (at for at, token in enumerate(tokens.rows) if token.is_rendered)
            vocabulary, name = tokens.vocabulary, tokens.vocabulary.language
            found += [
                Guess(*tokens.spans[at], [tokens.rows[at].shown], False, name) for at in rendered
            ]
            for stretch in self._deadline.over(stretches):
                if (near := self._near(stretch, vocabulary)) is None:
                    return None
                if near:
                    start, end = tokens.spans[stretch.first][0], tokens.spans[stretch.last][1]
                    found.append(Guess(start, end, near, vocabulary.knows(stretch.written), name))
        return sorted(found, key=lambda guess: (guess.start, -guess.end))

    @lazy
    def repairs(self) -> Repairs:
        choices = [
            (min(self.identified.possible.get(tokens.vocabulary.language, _SWITCH), _SWITCH), each)
            for tokens in self._odd
            for each in self._deadline.over(repairs_in(tokens, self._search(tokens)))
        ]
        if len(self._odd) == 1:
            return Repairs(self.words.text, sorted(each for _, each in choices))
        lagging = [[each._replace(gain=each.gain - lag) for each in own] for lag, own in choices]
        return Repairs(self.words.text, sorted(_joined(lagging)))

    @property
    def needs_a_search(self) -> bool:
        """Before all of its oddities are known."""
        return bool(self._odd[self.tokens]) and self.tokens not in self._searched

    def oddities(self, searching: bool = True) -> dict[int, str | None]:
        return oddities(self.tokens, self._search(self.tokens) if searching else ())

    def _search(self, tokens: Tokens) -> list[Searched]:
        if tokens not in self._searched:
            self._searched[tokens] = best_stretches(
                (each, self._budget.readings(each, tokens.vocabulary, self._deadline))
                for each in sorted(self._odd[tokens], key=lambda each: each.last)
            )
        return self._searched[tokens]

    def _near(self, stretch: Stretch, vocabulary: Vocabulary) -> Sequence[str] | None:
        if len(stretch.written) > LONGEST_REMEMBERED:
            return None
        if (near := vocabulary.recall(neighbours, stretch.written, stretch.cost)) is None:
            found = self._budget.readings(stretch, vocabulary, self._deadline)
            return None if self._budget.is_spent else [words for _, words in found]
        return near

    def _hides_a_word_of(self, other: Vocabulary) -> bool:
        """A disguise may be all that a text has of a language."""
        for _, _, written, _ in self._odd[self.tokens]:
            word = likeliest_letters(written, other.alphabet)
            is_disguised = word != written and len(word) >= _SHORTEST_BORROWED
            # A mention is read with its @ as an a, and some language has almost any such word.
            least = _COMMON if written[0] == "@" else 0
            if is_disguised and other.zipf(word) > max(self.tokens.vocabulary.zipf(word), least):
                return True
        return False


def _joined(stretches: list[list[Repair]]) -> Iterator[list[Repair]]:
    """Of stretches that overlap, the one that gains most. The same stretch pools its readings."""
    pooled: dict[tuple[int, int], list[Repair]] = {}
    for repairs in sorted(stretches, key=lambda own: -own[0].gain):
        pooled.setdefault(repairs[0][:2], []).extend(repairs)
    taken: set[int] = set()
    for place, repairs in pooled.items():
        if taken.isdisjoint(range(*place)):
            taken.update(range(*place))
            best, distinct = repairs[0], dict[str, Repair]()
            for each in repairs:
                is_near = each.language == best.language or each.gain > best.gain - NEARLY
                distinct.setdefault(each.words, each._replace(counts=each.counts and is_near))
            yield list(distinct.values())
