"""One text under attack: the words that may change, the goal, and the queries spent on it."""

import math
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from clozeguard import Detection
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.models import Classifier, Logits, Query
from clozeguard_export.attacks.edits import glued
from clozeguard_export.attacks.stop_words import STOP_WORDS
from clozeguard_export.measures import is_caught

# A word's index, and what stands in its place.
Changes = Mapping[int, str]

# Without the punctuation round it, which an attack leaves alone.
WORD = re.compile(r"[^\W_]+(?:['\u2019-][^\W_]+)*")


class BudgetSpentError(Exception):
    pass


@dataclass(frozen=True)
class Goal:
    """Change the label."""

    confidence: float = 0.0
    """The wrong label must reach this."""
    detect: Callable[[str], Detection] | None = None
    """The text must also escape this."""
    sees_score: bool = True
    most_detector_calls: float = math.inf


class Standing(NamedTuple):
    """How far a text is from the goal. Lower is nearer."""

    suspicion: float
    """The detector's score, or infinity until the classifier is fooled."""
    margin: float


WON = Standing(-math.inf, -math.inf)


class Trial:
    def __init__(
        self,
        victim: Classifier,
        text: str,
        goal: Goal,
        budget: int,
        seed: int = 0,
        deadline: Deadline = NO_DEADLINE,
        known: dict[Query, Logits] | None = None,
    ) -> None:
        """`known` has answers from other trials, which save time but not queries."""
        self._known = {} if known is None else known
        self.victim, self.text = victim, text
        self.reading = victim.read(text)
        self.chance = random.Random(f"{seed} {text}")
        self.spans = [
            match
            for match in WORD.finditer(text, 0, len(text))
            if self.reading.span[0] <= match.start() < self.reading.span[1]
            and match[0].lower() not in STOP_WORDS
        ]
        self.words = [span[0] for span in self.spans]
        [self.own_logits] = victim.classify_exactly([text])
        self.detector_calls = 0
        self.queries_to_fool = 0
        """Where the same attack would have stopped, with no detector to pass."""
        self._goal, self._budget, self._deadline = goal, budget, deadline
        self._seen: dict[Query, Logits] = {self.reading.ids or text: self.own_logits}

    @property
    def queries(self) -> int:
        """The distinct texts that the classifier was asked about."""
        return len(self._seen)

    def changed(self, changes: Changes) -> str:
        pieces, copied = [], 0
        for index in sorted(changes):
            pieces += [self.text[copied : self.spans[index].start()], changes[index]]
            copied = self.spans[index].end()
        return glued("".join(pieces) + self.text[copied:])

    def margins(self, variants: Sequence[Changes]) -> list[float]:
        """At the bundle's precision. Below 0 is a flip."""
        return [self._margin(logits) for logits in self._logits(variants)]

    def judge(self, changes: Changes) -> Standing:
        """Nothing wins before it is confirmed at full precision."""
        [logits], text = self._logits([changes]), self.changed(changes)
        if not (self._fools(logits) and self._fools(self.exact_logits(text))):
            return Standing(math.inf, self._margin(logits))
        if self._goal.detect is None:
            return WON
        if self.detector_calls >= self._goal.most_detector_calls:
            raise BudgetSpentError
        self.detector_calls += 1
        self.queries_to_fool = self.queries_to_fool or self.queries
        found = self._goal.detect(text)
        if not is_caught(found):
            return WON
        suspicion = (found.score or 0.0) if self._goal.sees_score else 1.0
        return Standing(suspicion, self._margin(logits))

    def exact_logits(self, text: str) -> Logits:
        return self.victim.classify_exactly([text])[0]

    def _logits(self, variants: Sequence[Changes]) -> list[Logits]:
        rows = [self.victim.prepare(self.changed(changes)) for changes in variants]
        new = [row for row in dict.fromkeys(rows) if row not in self._seen]
        if self.queries + len(new) > self._budget:
            raise BudgetSpentError
        unknown = [row for row in new if row not in self._known]
        self._known.update(zip(unknown, self.victim.classify(unknown, self._deadline), strict=True))
        self._seen.update((row, self._known[row]) for row in new)
        return [self._seen[row] for row in rows]

    def _margin(self, logits: Logits) -> float:
        return self.victim.rule.margin(self.own_logits, logits)

    def _fools(self, logits: Logits) -> bool:
        confident = self.victim.rule.confidence(logits) >= self._goal.confidence
        return self._margin(logits) < 0 and confident
