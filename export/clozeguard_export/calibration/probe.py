"""Fits the probe that tells a swapped word from the writer's own."""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clozeguard import InputError
from clozeguard.bundle.parameters import WORD_TRAITS
from clozeguard.guard.case import Case
from clozeguard.guard.planted import word_traits
from clozeguard.text.changes import differences
from clozeguard.text.fingerprints import digest
from clozeguard.text.words import spans_in
from clozeguard_export.calibration.folds import FOLDS, Example, ExampleKind
from clozeguard_export.calibration.regression import fit_probe

# Keeps memory in proportion to the number of texts, however long they are.
_UNTOUCHED_WORDS = {ExampleKind.ORDINARY: 12, ExampleKind.ATTACK: 4}
# Among so many states, the few traits would be penalised out of any say.
_TRAIT_EMPHASIS = 5.0
_ENOUGH_SWAPS = 200


class WordSample(NamedTuple):
    fold: int
    numbers: NDArray[np.float32]
    planted: bool
    is_misspelt: bool


class Probe(NamedTuple):
    weights: list[float]
    bias: float


def planted_words(original: str, text: str) -> list[bool]:
    """For each run of non-whitespace, whether the original lacks it there."""
    planted = np.zeros(len(words := text.split()), bool)
    for _, new in differences(original.split(), words):
        planted[new] = True
    return list(map(bool, planted))


def sample_words(example: Example, case: Case) -> Iterator[WordSample]:
    """Every planted word, and a few others."""
    states, words = case.answer.word_states, case.encoded.words
    if states is None:
        states = np.zeros((len(words), 0), np.float32)
    starts = [start for start, _ in spans_in(example.text)]
    planted_at = dict(zip(starts, planted_words(example.original, example.text), strict=True))
    if tidied := case.tidied:
        planted_at = {
            own.start: planted_at.get(tidied.span_of(own.start)[0], False) for own in words
        }
    planted = [index for index, word in enumerate(words) if planted_at[word.start]]
    others = [index for index, word in enumerate(words) if not planted_at[word.start]]
    count = min(len(others), _UNTOUCHED_WORDS[example.kind])
    for index in planted + random.Random(digest(example.text)).sample(others, count):
        traits = word_traits(
            case.encoded.text[words[index].start : words[index].end], case.components
        )
        numbers = np.concatenate([states[index], traits], dtype=np.float32)
        is_misspelt = traits.is_unknown and not traits.has_synonyms
        yield WordSample(example.fold, numbers, index in planted, is_misspelt)


def fit_probes(samples: Sequence[WordSample]) -> list[Probe]:
    """One for each fold, fitted on the samples of the others, and then their mean."""
    # The plain reading finds typos, so they are learnt only for want of swapped words.
    swaps = [each for each in samples if not (each.planted and each.is_misspelt)]
    if sum(each.planted for each in swaps) >= _ENOUGH_SWAPS:
        samples = swaps
    if len({each.fold for each in samples if each.planted}) < 2:
        raise InputError("These attacks put in too few words to learn from. Add some that do.")
    folds, table, planted, _ = map(np.array, zip(*samples, strict=True))
    emphasis = np.ones(table.shape[1], np.float32)
    emphasis[-WORD_TRAITS:] = _TRAIT_EMPHASIS
    probes = [
        fit_probe(table[folds != fold], planted[folds != fold], emphasis) for fold in range(FOLDS)
    ]
    rounded = ([float(f"{each:.6g}") for each in own] for own in [*probes, np.mean(probes, axis=0)])
    return [Probe(numbers[:-1], numbers[-1]) for numbers in rounded]
