"""Swaps synonyms into ordinary texts, so that the probe has more to learn from than the attacks."""

import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, islice

import regex

from clozeguard.calibrate import Example, ExampleKind, digest
from clozeguard.deadline import NO_DEADLINE
from clozeguard.method import Components
from clozeguard.models import parted
from clozeguard.progress import with_progress
from clozeguard_export.attacks.edits import swap_words

_ROUNDS, _TRIES = 5, 4
# They bound the time, however long the texts are.
MOST_SWAPS, _MOST_WORDS = 4500, 30
# Zipf frequencies: attacks leave the commonest words alone.
_COMMONEST = 5.9
_WORD = regex.compile(r"\b\p{Ll}{3,}\b")


def make_swaps(examples: Sequence[Example], components: Components, most: int) -> list[Example]:
    """Of a few random tries, the one that moves the classifier most, as an attack would."""
    assert components.vocabulary
    swaps_for: dict[str, list[str]] = defaultdict(list)
    for swap in components.thesaurus.entries:
        for word in components.thesaurus.synonyms(swap):
            if components.vocabulary.zipf(word) < _COMMONEST:
                swaps_for[word].append(swap)
    chance, made, rule = random.Random(0), [], components.classifier.rule
    ordinary = (each for each in examples if each.kind is ExampleKind.ORDINARY)
    sources = sorted(ordinary, key=lambda example: digest(example.text))
    count = min(_ROUNDS * len(sources), most)
    for example in with_progress(islice(cycle(sources), count), count, "Swapping words"):
        guarded, tail = parted(example.text)
        words = guarded.split()
        start = chance.randrange(max(len(words) - _MOST_WORDS, 0) + 1)
        text = " ".join(words[start : start + _MOST_WORDS])
        if places := [word for word in _WORD.finditer(text) if word[0] in swaps_for]:
            tries = [swap_words(text, places, swaps_for, chance) + tail for _ in range(_TRIES)]
            text += tail
            own, *answers = components.classifier.classify([text, *tries], NO_DEADLINE)
            margins = [rule.margin(own, logits) for logits in answers]
            made.append(
                Example(tries[margins.index(min(margins))], text, ExampleKind.ATTACK, example.fold)
            )
    return made
