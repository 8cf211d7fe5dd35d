"""Fits the gate: a probe for planted words, and the level under which a text is cleared."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clozeguard.bundle.guard_parts import GATE, Head
from clozeguard.calibrate.evidence import FOLDS, digest
from clozeguard.models import Answer, Reading
from clozeguard_export.fitting.examples import Example, Kind
from clozeguard_export.fitting.regression import fit_head, fit_probe

# The gate clears as much ordinary text as it can, up to these shares.
_ORDINARY_CLEARED, _ATTACKS_CLEARED = 0.7, 0.05
# Keeps memory in proportion to the number of texts, however long they are.
_UNTOUCHED_WORDS = {Kind.ORDINARY: 12, Kind.ATTACK: 3}


@dataclass(frozen=True)
class WordSample:
    states: NDArray[np.float32]
    planted: bool


def sample_words(example: Example, reading: Reading, answer: Answer) -> Iterator[WordSample]:
    """Every planted word, and a few others."""
    assert answer.word_states is not None
    starts = [match.start() for match in re.finditer(r"\S+", example.text)]
    planted_at = dict(zip(starts, example.planted_words(), strict=True))
    planted = [index for index, word in enumerate(reading.words) if planted_at[word.start]]
    others = [index for index, word in enumerate(reading.words) if not planted_at[word.start]]
    count = min(len(others), _UNTOUCHED_WORDS[example.kind])
    for index in planted + random.Random(digest(example.text)).sample(others, count):
        yield WordSample(answer.word_states[index].copy(), index in planted)


def fit_probes(samples: Sequence[tuple[int, WordSample]]) -> list[NDArray[Any]]:
    """One for each fold, fitted on the samples of the others."""
    folds = np.array([fold for fold, _ in samples])
    states = np.stack([sample.states for _, sample in samples])
    planted = np.array([sample.planted for _, sample in samples])
    return [fit_probe(states[folds != fold], planted[folds != fold]) for fold in range(FOLDS)]


def rounded(probe: NDArray[Any]) -> tuple[list[float], float]:
    """The weights and the bias, as they are stored."""
    *weights, bias = (float(f"{number:.6g}") for number in probe)
    return weights, bias


def fit_clearing(rows: Sequence[dict[str, float]], is_attack: Sequence[bool]) -> tuple[Head, float]:
    head = fit_head(GATE, rows, is_attack)
    scores, attacks = np.array(list(map(head, rows))), np.array(is_attack)
    ordinary_level = np.quantile(scores[~attacks], _ORDINARY_CLEARED)
    return head, float(min(ordinary_level, np.quantile(scores[attacks], _ATTACKS_CLEARED)))
