"""A beam search for the cheapest words that a piece of writing can stand for."""

import math
from collections.abc import Iterable
from functools import lru_cache
from heapq import nsmallest
from typing import cast

from clozeguard.deadline import Deadline
from clozeguard.text import edits
from clozeguard.text.beginnings import Entry
from clozeguard.text.edits import ANY_LETTER, ANY_VOWEL, WORD_BREAK, Edit
from clozeguard.text.vocabulary import Vocabulary

_BEAM, _HISTORIES = 24, 2
# What is this much dearer than the best so far will not catch up.
_BEAM_WIDTH = 11.0
# Past this, no person would recognise the word either.
_MOST_DISGUISE, _MORE_FOR_EACH_LETTER = 8.2, 0.6
_MOST_VOWELS_IN_A_ROW = 3

# The words so far, and the beginning of the next.
State = tuple[str, str]
# The cost so far, and the part of it that disguises the present word.
States = dict[State, tuple[float, float]]


def cheapest_readings(
    written: str,
    vocabulary: Vocabulary,
    limit: float,
    count: int,
    deadline: Deadline,
    most_states: int,
) -> tuple[list[tuple[float, str]], int]:
    """Up to `count` that cost less than `limit`, cheapest first, and the states that it visited.

    Past `most_states` it gives up, and finds none.
    """
    writing, words = edits.weigh(written, vocabulary.alphabet), vocabulary.readings
    search = _Search(vocabulary, writing.dropped_vowel, limit)
    reached: list[States] = [{} for _ in range(len(written) + 1)]
    reached[0]["", ""], visited = (writing.surcharge, 0.0), 0
    for at, steps in enumerate(writing.steps):
        deadline.check()
        states = search.with_unwritten(search.narrowed(reached[at], steps), steps)
        reached[at].clear()
        if (visited := visited + len(states)) > most_states:
            return [], visited
        following = writing.steps[at + 1 : at + 2]
        search.advance(
            states, steps, _plain_letters(*following), reached[at : at + edits.LONGEST_STEP + 1]
        )
    ended = search.with_unwritten(search.narrowed(reached[-1], []), [])
    found = (
        (cost + words[last], done + last)
        for (done, last), (cost, _) in ended.items()
        if last in words
    )
    return nsmallest(count, (each for each in found if each[0] < limit)), visited


class _Search:
    def __init__(self, vocabulary: Vocabulary, dropped_vowel: float, limit: float) -> None:
        self._words, self._vowels = vocabulary.readings, vocabulary.alphabet.vowels
        # A state's own beginning always has an entry.
        self._beginnings = cast(dict[str, Entry], vocabulary.beginnings)
        self._dropped_vowel = dropped_vowel
        self._limit = self._bound = limit

    def narrowed(self, states: States, steps: list[Edit]) -> States:
        """The best, by their cost so far and the least that is still to come."""
        wanted = _plain_letters(steps)

        def to_come(beginning: str) -> float:
            cheapest, following = self._beginnings[beginning]
            if steps and not (wanted and wanted.isdisjoint(following)):
                return cheapest
            ending = self._words.get(beginning, math.inf) + edits.JOINED * bool(steps)
            return min(ending, cheapest + min(edits.UNDOUBLED, self._dropped_vowel))

        ranked = sorted((cost + to_come(key[1]), key) for key, (cost, _) in states.items())
        self._bound = min([self._limit, *(total + _BEAM_WIDTH for total, _ in ranked[:1])])
        kept: States = {}
        histories: dict[str, int] = {}
        for total, state in ranked:
            if len(kept) == _BEAM or total >= self._bound:
                break
            # Or many ways to read the earlier words would crowd out the ways to read this one.
            histories[state[1]] = count = histories.get(state[1], 0) + 1
            if count <= _HISTORIES:
                kept[state] = states[state]
        return kept

    def with_unwritten(self, states: States, steps: list[Edit]) -> States:
        """Add what the writer left out before these steps: a space, or letters."""
        grown, wanted, growing = dict(states), _plain_letters(steps), states
        for state, (cost, _) in states.items():
            if steps:
                self._end_word(grown, state, cost + edits.JOINED)
        vowel = self._dropped_vowel
        for in_a_row in range(_MOST_VOWELS_IN_A_ROW if vowel < edits.UNDOUBLED else 1):
            longer: States = {}
            for state, costs in growing.items():
                cheapest, following = self._beginnings[beginning := state[1]]
                if min(vowel, edits.UNDOUBLED) >= self._room(beginning, costs, cheapest):
                    continue
                vowels, consonants = _vowels_and_others(following, self._vowels)
                self._extend(grown, state, costs, vowels, vowel, wanted)
                if vowel < edits.UNDOUBLED:
                    self._extend(longer, state, costs, vowels, vowel)
                if not in_a_row:
                    self._extend(grown, state, costs, consonants, edits.DROPPED_LETTER, wanted)
                    if beginning and beginning[-1] in consonants:
                        self._extend(grown, state, costs, beginning[-1], edits.UNDOUBLED, wanted)
            growing = longer
        return grown

    def advance(
        self, states: States, steps: list[Edit], wanted: set[str], ahead: list[States]
    ) -> None:
        """Take each step from each state. `ahead` is by the characters taken."""
        steps = sorted(steps, key=lambda step: step.cost)
        for state, costs in states.items():
            cheapest, following = self._beginnings[state[1]]
            room = self._room(state[1], costs, cheapest)
            for length, meant, cost in steps:
                if cost >= room:
                    break
                if meant == WORD_BREAK:
                    self._end_word(ahead[length], state, costs[0] + cost)
                elif meant in (ANY_LETTER, ANY_VOWEL):
                    # A dear guess is worth making only where the writing goes on from it.
                    needed = wanted if cost > edits.DROPPED_LETTER else None
                    letters = following
                    if meant == ANY_VOWEL:
                        letters, _ = _vowels_and_others(following, self._vowels)
                    self._extend(ahead[length], state, costs, letters, cost, needed)
                elif meant[:1] in following:
                    self._extend(ahead[length], state, costs, (meant,), cost)

    def _room(self, beginning: str, costs: tuple[float, float], cheapest: float) -> float:
        most = _MOST_DISGUISE + _MORE_FOR_EACH_LETTER * len(beginning)
        return min(self._bound - costs[0] - cheapest, most - costs[1])

    def _extend(
        self,
        into: States,
        state: State,
        costs: tuple[float, float],
        choices: Iterable[str],
        cost: float,
        wanted: set[str] | None = None,
    ) -> None:
        """With each choice of letters that some word goes on with."""
        (done, so_far), total = state, costs[0] + cost
        beginnings, bound = self._beginnings, self._bound + _BEAM_WIDTH / 2
        for letters in choices:
            found = beginnings[beginning := so_far + letters]
            if not found or total + found[0] >= bound or (wanted and wanted.isdisjoint(found[1])):
                continue
            if (key := (done, beginning)) not in into or total < into[key][0]:
                into[key] = (total, costs[1] + cost)

    def _end_word(self, into: States, state: State, cost: float) -> None:
        if state[1] in self._words:
            key, total = (f"{state[0]}{state[1]} ", ""), cost + self._words[state[1]]
            if key not in into or total < into[key][0]:
                into[key] = (total, 0.0)


@lru_cache(maxsize=16_384)
def _vowels_and_others(letters: str, vowels: frozenset[str]) -> tuple[str, str]:
    own = "".join(letter for letter in letters if letter in vowels)
    return own, "".join(letter for letter in letters if letter not in vowels)


def _plain_letters(steps: list[Edit] | None = None) -> set[str]:
    """What these steps cheaply begin with. Empty where that may be anything."""
    cheap = {step.meant[:1] for step in steps or () if step.cost < edits.UNDOUBLED}
    return cheap if all(map(edits.are_letters, cheap)) else set()
