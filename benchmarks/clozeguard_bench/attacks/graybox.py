"""Anchor Points and Reverse Engineering, after Sethi and Kantardzic's explore-exploit outline.

A sample is the vectors of some of a text's words. It is read as the words nearest to them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clozeguard import InputError
from clozeguard.text.unicode import in_case_of
from clozeguard_export.attacks.trial import WON, Changes, Trial

if TYPE_CHECKING:
    from clozeguard_bench.attacks.meaning import WordSpace

Points = NDArray[Any]

_BLENDS = 10


@dataclass(frozen=True)
class Exploration:
    probes: int = 100
    r_min: float = 2.0
    r_max: float = 6.0
    """How far a word's vector, whose length is 1, is moved."""
    words: int = 20
    """The most that are changed."""

    def __post_init__(self) -> None:
        if not 0 <= self.r_min <= self.r_max < np.inf:
            raise InputError(f"The radii must rise from 0 up, not {self.r_min} to {self.r_max}.")


def numpy_chance(trial: Trial) -> np.random.Generator:
    return np.random.default_rng(trial.chance.getrandbits(64))


def noise(chance: np.random.Generator, shape: tuple[int, ...], radius: float) -> Points:
    """About `radius` long for each word."""
    return chance.standard_normal(shape, np.float32) * np.float32(radius / np.sqrt(shape[-1]))


class Sample(NamedTuple):
    changes: Changes
    vectors: Points


class Made(NamedTuple):
    evading: list[Changes]
    """Seeds and probes that fooled the classifier."""
    blends: list[Changes]
    """Made from anchors, with no probe."""


class Explorer:
    def __init__(
        self, trial: Trial, space: "WordSpace", probing: Exploration, seed: Changes | None = None
    ) -> None:
        """A white-box `seed` makes it gray-box. Without one it starts from the original."""
        self._trial, self._space, self._probing = trial, space, probing
        self._chance = numpy_chance(trial)
        seed, words = seed or {}, trial.words
        known = [at for at, word in enumerate(words) if word in space]
        moving = [at for at in known if at in seed and seed[at] in space]
        # Where either word has no vector, the seed's change stays as it is.
        self._fixed = {at: word for at, word in seed.items() if at not in moving}
        free = [at for at in known if at not in seed]
        room = max(0, min(probing.words - len(seed), len(free)))
        self._places = moving + trial.chance.sample(free, room)
        self._original = Sample({}, space.of([words[at] for at in self._places]))
        seeded = space.of([seed.get(at, words[at]) for at in self._places])
        self._seeds = [Sample(seed, seeded)] if seed else []

    def anchor_points(self) -> Made:
        anchors = self._explore(self._seeds, self._evades, self._probing.probes)
        return Made([anchor.changes for anchor in anchors], self._blend(anchors))

    def reverse_engineering(self) -> Made:
        from sklearn.linear_model import RidgeClassifier

        evading, held = list(self._seeds), [self._original]
        for _ in range(self._probing.probes):
            if evading:
                sample = self._between(self._pick(evading), self._pick(held))
            else:
                sample = self._moved(self._original, self._probing.r_max)
            (evading if self._evades(sample) else held).append(sample)
        anchors = evading
        if evading and self._places:
            table = np.array([sample.vectors.ravel() for sample in (*evading, *held)])
            surrogate = RidgeClassifier().fit(table, np.arange(len(table)) < len(evading))
            weights, bias = surrogate.coef_.ravel(), surrogate.intercept_.item()
            anchors = self._explore(
                evading,
                lambda sample: weights @ sample.vectors.ravel() + bias > 0,
                self._probing.probes,
            )
        return Made([sample.changes for sample in evading], self._blend(anchors))

    def _explore(
        self, seeds: list[Sample], evades: Callable[[Sample], bool], probes: int
    ) -> list[Sample]:
        """The radius grows with the share of probes that evade. It is widest until one does."""
        anchors, low, high = list(seeds), self._probing.r_min, self._probing.r_max
        for done in range(probes):
            radius = low + (high - low) * (len(anchors) - len(seeds)) / (done + 1)
            start = self._pick(anchors) if anchors else self._original
            if evades(sample := self._moved(start, radius if anchors else high)):
                anchors.append(sample)
        return anchors

    def _blend(self, anchors: list[Sample]) -> list[Changes]:
        starts, blends = anchors or [self._original], []
        for share in self._chance.random(_BLENDS):
            one, other = (self._moved(self._pick(starts), self._probing.r_min) for _ in range(2))
            blends.append(self._nearest(share * one.vectors + (1 - share) * other.vectors).changes)
        return blends

    def _between(self, one: Sample, other: Sample) -> Sample:
        """Beside the midpoint of two samples, square to the line through them."""
        line = one.vectors - other.vectors
        radius = self._chance.uniform(self._probing.r_min, self._probing.r_max)
        step = noise(self._chance, line.shape, radius)
        step -= line * np.vdot(step, line) / (np.vdot(line, line) or 1)
        return self._nearest((one.vectors + other.vectors) / 2 + step)

    def _moved(self, sample: Sample, radius: float) -> Sample:
        return self._nearest(sample.vectors + noise(self._chance, sample.vectors.shape, radius))

    def _nearest(self, points: Points) -> Sample:
        """Back onto words at each step, or noise would pile up along a chain of anchors."""
        words, found = self._trial.words, self._space.nearest(points)
        changes = {
            at: in_case_of(words[at], word)
            for at, word in zip(self._places, found, strict=True)
            if word != words[at].lower()
        }
        return Sample(self._fixed | changes, self._space.of(found))

    def _pick(self, samples: list[Sample]) -> Sample:
        return samples[self._chance.integers(len(samples))]

    def _evades(self, sample: Sample) -> bool:
        return self._trial.margins([sample.changes])[0] < 0


def least_changed_win(trial: Trial, made: Made) -> Changes | None:
    tried = sorted([*made.evading, *made.blends], key=len)
    return next((changes for changes in tried if trial.judge(changes) == WON), None)
