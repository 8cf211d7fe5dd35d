"""One text, and what the models say of it, worked out word by word as detectors ask."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from clozeguard import Queries
from clozeguard.decisions import Logits
from clozeguard.masked_model import Cloze
from clozeguard.occlusion import occlusion_importances
from clozeguard.scoring import keyword_count
from clozeguard.victim import TokenIds
from clozeguard_bench.evaluation.models import Models


class Refilled(NamedTuple):
    """A masked word's refills, best first."""

    cloze: Cloze
    rows: list[TokenIds]
    flips: list[bool]
    margins: list[float]
    """In probability."""


@dataclass
class Bill:
    """What one detector would have sent, had it run alone."""

    rows: set[TokenIds] = field(default_factory=set)
    clozes: set[Cloze] = field(default_factory=set)
    gradient: bool = False


class Subject:
    def __init__(self, models: Models, text: str) -> None:
        self.models, self.text, self.rule = models, text, models.victim.rule
        self.reading = models.victim.read(text)
        self.words = [text[word.start : word.end] for word in self.reading.words]
        self.bill = Bill()
        self._own_logits: Logits | None = None
        self._refilled: dict[tuple[int, int], Refilled] = {}

    @property
    def own_logits(self) -> Logits:
        if self._own_logits is None:
            self._own_logits = self.models.exact_logits(self.reading.ids)
        return self._own_logits

    def settle_bill(self) -> Queries:
        bill, self.bill = self.bill, Bill()
        variants = len(bill.rows - {self.reading.ids})
        return Queries(variants + (not bill.gradient), len(bill.clozes), int(bill.gradient))

    def margin(self, logits: Logits) -> float:
        return self.rule.margin(self.own_logits, logits)

    def confidence_drop(self, logits: Logits) -> float:
        own = self.own_logits
        return self.rule.probability(own, own) - self.rule.probability(own, logits)

    def keywords(self, r: float) -> list[int]:
        """Most important first."""
        if self.models.bundle.manifest.graphs.gradient:
            self.bill.gradient = True
            logits, importances = self.models.logits_and_importances(self.reading)
            self._own_logits = logits if self._own_logits is None else self._own_logits
        else:
            importances = occlusion_importances(self.reading, self._margin_drops, capped=False)
        ranked = sorted(range(len(importances)), key=lambda index: -importances[index])
        return ranked[: keyword_count(r, len(ranked))]

    def replaced(self, variants: Iterable[dict[int, str]]) -> list[Logits]:
        """The classifier's answer with some words replaced, for each variant."""
        words = self.reading.words
        texts = (
            self.reading.replacing((words[index], new) for index, new in changes.items())
            for changes in variants
        )
        return self._classify(list(map(self.models.victim.tokenize, texts)))

    def refills(self, indices: Sequence[int]) -> list[list[str]]:
        return self._refill([self._mask(index) for index in indices])

    def refilled(self, indices: Sequence[int], k: int) -> list[Refilled]:
        if new := [index for index in indices if (index, k) not in self._refilled]:
            clozes = [self._mask(index) for index in new]
            rows = [
                [self.models.victim.tokenize(before + refill + after) for refill in refills[:k]]
                for index, refills in zip(new, self._refill(clozes), strict=True)
                for before, after in [self.reading.around(self.reading.words[index])]
            ]
            answers = iter(self._classify(list(chain(*rows))))
            label = self.rule.label(self.own_logits)
            for index, cloze, own_rows in zip(new, clozes, rows, strict=True):
                logits = [next(answers) for _ in own_rows]
                flips = [self.rule.label(each) != label for each in logits]
                margins = [self.rule.probability_margin(self.own_logits, each) for each in logits]
                self._refilled[index, k] = Refilled(cloze, own_rows, flips, margins)
        found = [self._refilled[index, k] for index in indices]
        self.bill.clozes.update(each.cloze for each in found)
        self.bill.rows.update(row for each in found for row in each.rows)
        return found

    def _mask(self, index: int) -> Cloze:
        return self.models.masked_model.mask(*self.reading.around(self.reading.words[index]))

    def _refill(self, clozes: list[Cloze]) -> list[list[str]]:
        self.bill.clozes.update(clozes)
        return self.models.refill(clozes)

    def _classify(self, rows: list[TokenIds]) -> list[Logits]:
        """As in the engine, a variant that gives back the input has the input's own answer."""
        self.bill.rows.update(rows)
        others = [row for row in dict.fromkeys(rows) if row != self.reading.ids]
        answers = dict(zip(others, self.models.classify(others), strict=True))
        return [answers.get(row, self.own_logits) for row in rows]

    def _margin_drops(self, rows: list[TokenIds]) -> list[float]:
        return [self.margin(self.own_logits) - self.margin(each) for each in self._classify(rows)]
