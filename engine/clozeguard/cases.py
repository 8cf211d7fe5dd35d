"""A text on its way through the pipeline, and all that the stages have learnt about it."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any

from clozeguard.decisions import Logits, Rule
from clozeguard.detection import Detection, Queries, Reason
from clozeguard.victim import Reading, TokenIds
from clozeguard.words import Word

logger = logging.getLogger("clozeguard")


@dataclass
class Suspect:
    """A keyword."""

    word: Word
    text: str
    importance: float | None
    refills: tuple[str, ...] = ()
    refill_logits: tuple[Logits, ...] = ()
    surprisal: float = 0.0
    """Minus the masked model's log-probability of the word's first token."""
    respelling: str | None = None


@dataclass
class Case:
    """Its detection is unchecked until a stage decides it."""

    reading: Reading
    detection: Detection
    rule: Rule
    suspects: list[Suspect] = field(default_factory=list)
    logits: dict[TokenIds, Logits] = field(default_factory=dict)
    """The classifier's answer for the text, and for each variant that it was asked about."""
    respelt: TokenIds | None = None
    """The text with all its suspects respelt."""
    features: dict[str, float] = field(default_factory=dict)

    @property
    def is_open(self) -> bool:
        return self.detection.reason is None and self.detection.score is None

    @property
    def own_logits(self) -> Logits:
        return self.logits[self.reading.ids]

    def margin(self, logits: Logits) -> float:
        """How firmly these logits give the text's own decision. Below 0 is a flip."""
        return self.rule.margin(self.own_logits, logits)

    def refill_margins(self) -> list[float]:
        """Eq. 5, in the order of the text."""
        return [
            self.rule.probability_margin(self.own_logits, logits)
            for suspect in sorted(self.suspects, key=lambda suspect: suspect.word.start)
            for logits in suspect.refill_logits
        ]

    def note(self, **fields: Any) -> None:
        self.detection = replace(self.detection, **fields)

    def count(self, victim: int = 0, mlm: int = 0, gradient: int = 0) -> None:
        sent = self.detection.queries
        self.note(queries=Queries(sent.victim + victim, sent.mlm + mlm, sent.gradient + gradient))

    def fail(self, model: str) -> None:
        logger.error("The %s gave NaN or infinity, so a text was left unchecked.", model)
        self.note(reason=Reason.MODEL_ERROR)
