"""One text, taken through the engine's stages as far as each detector needs."""

from collections.abc import Iterable, Sequence

from clozeguard import InputError, Reason
from clozeguard.bundle import Settings
from clozeguard.method import PROFILES, Case, Components, Stage, Work, examine, paper, rankers
from clozeguard.method.profiles import LABELLED
from clozeguard.models import Logits, Word
from clozeguard_bench.evaluation.models import Models

R, K = PROFILES["gradmlmd"].r, PROFILES["gradmlmd"].k
RANKED = (*LABELLED, paper.rank)


class Subject:
    case: Case
    """The latest detector's, with the queries that it would have sent, had it run alone."""

    def __init__(self, models: Models, text: str) -> None:
        self.models, self.text = models, text

    def examine(
        self, stages: Sequence[Stage], r: float = R, k: int = K, ranker: Stage | None = None
    ) -> Case:
        """From the start. By default, words are ranked as in GradMLMD."""
        victim = self.models.victim
        if ranker is None and paper.rank in stages and self.models.bundle.has_graph("gradient"):
            victim, ranker = self.models.ranking_victim, rankers.by_gradient
        ranker = ranker or rankers.by_occlusion
        components = Components(victim, self.models.masked_model, ranker, Settings(r, k))
        self.case = Case(self.text, components)
        return self.go_on(*stages)

    def go_on(self, *stages: Stage) -> Case:
        [case] = examine([self.case], stages)
        if case.detection.reason not in (None, Reason.UNCALIBRATED):
            raise InputError(f"A text was left unchecked: {case.detection.reason}.")
        return case

    def replaced(self, variants: Iterable[Iterable[tuple[Word, str]]]) -> list[Logits]:
        """The classifier's answer with some words replaced, for each variant."""
        texts, answers = list(map(self.case.reading.replacing, variants)), []

        def classify(case: Case) -> Work[None]:
            answers.extend((yield from case.classify(texts)))

        self.go_on(classify)
        return answers

    def confidence_drop(self, logits: Logits) -> float:
        own, rule = self.case.own_logits, self.case.rule
        return rule.probability(own, own) - rule.probability(own, logits)
