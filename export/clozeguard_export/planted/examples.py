"""Ordinary texts with a few words swapped or misspelt. No classifier and no attack takes part."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import regex

from clozeguard.text.unicode import in_case_of
from clozeguard_export.attacks.edits import misspell
from clozeguard_export.attacks.stop_words import STOP_WORDS

Synonyms = Callable[[str], Sequence[str]]

_FEWEST_WORDS, _MOST_WORDS = 3, 40
_SWAP_COUNTS, _TYPO_COUNTS = (0, 1, 1, 2, 2, 3, 3, 4), (0, 0, 0, 1, 1, 2)
# Behind an uncased classifier, the guard reads every text in lower case.
_LOWER_CASE_SHARE = 0.6
_LETTERS = regex.compile(r"(?<=^\p{P}*)\p{L}{2,}(?=\p{P}*$)")


class Example(NamedTuple):
    words: list[str]
    planted: set[int]
    misspelt: set[int]
    """Harmlessly, so these count with the writer's own words."""


def make_examples(texts: Iterable[str], sources: Sequence[Synonyms]) -> Iterator[Example]:
    """One from each text. All the swaps of an example come from one source, as an attack's do."""
    chance = random.Random(0)
    for text in texts:
        words = (text.lower() if chance.random() < _LOWER_CASE_SHARE else text).split()
        start = chance.randrange(max(len(words) - _MOST_WORDS, 0) + 1)
        if len(words := words[start : start + _MOST_WORDS]) >= _FEWEST_WORDS:
            yield _changed(words, chance.choice(sources), chance)


def _changed(words: list[str], synonyms: Synonyms, chance: random.Random) -> Example:
    cores = {
        at: core[0]
        for at, word in enumerate(words)
        if (core := _LETTERS.search(word)) and core[0].lower() not in STOP_WORDS
    }
    swaps = {at: own for at, core in cores.items() if (own := synonyms(core.lower()))}
    planted = _some(list(swaps), _SWAP_COUNTS, chance)
    for at in planted:
        words[at] = words[at].replace(cores[at], in_case_of(cores[at], chance.choice(swaps[at])))
    others = [at for at, core in cores.items() if at not in planted and len(core) > 3]
    misspelt, letters = _some(others, _TYPO_COUNTS, chance), "".join(cores.values()).lower()
    for at in misspelt:
        words[at] = words[at].replace(cores[at], misspell(cores[at], letters, chance))
    return Example(words, set(planted), set(misspelt))


def _some(places: list[int], counts: Sequence[int], chance: random.Random) -> list[int]:
    """Never more than half, so that some context is left."""
    return chance.sample(places, min(chance.choice(counts), (len(places) + 1) // 2))
