"""One text, taken through the paper's steps as far as each detector needs."""

from collections.abc import Iterable

from clozeguard import InputError, Reason, paper
from clozeguard.bundle import Settings
from clozeguard.guard.asks import Work
from clozeguard.guard.case import Case, Method
from clozeguard.guard.components import Components
from clozeguard.guard.driver import examine_cases
from clozeguard.guard.label import label
from clozeguard.models import Logits, Span
from clozeguard.profiles import PROFILES
from clozeguard_bench.evaluation.models import Models

R, K = PROFILES["gradmlmd"].r, PROFILES["gradmlmd"].k


class Subject:
    case: Case
    """The latest detector's, with the queries that it would have sent, had it run alone."""

    def __init__(self, models: Models, text: str) -> None:
        self.models, self.text = models, text

    def examine(self, method: Method, r: float = R, k: int = K, gradient: bool = True) -> Case:
        """From the start. Without `gradient`, the method has no use for one."""
        models = self.models
        has_gradient = gradient and models.bundle.has_graph("gradient")
        victim = models.ranking_victim if has_gradient else models.victim
        components = Components(method, victim, models.masked_model, Settings(r, k))
        self.case = Case(self.text, components)
        return self.go_on(method)

    def labelled(self) -> Case:
        return self.examine(label, gradient=False)

    def ranked(self, every_word: bool = False) -> Case:
        """As in GradMLMD, but with `every_word` none is left out."""

        def rank(case: Case) -> Work[None]:
            yield from label(case)
            yield from paper.rank(case, 1 if every_word else None)

        return self.examine(rank)

    def go_on(self, method: Method) -> Case:
        [case] = examine_cases([self.case], method)
        if case.detection.reason not in (None, Reason.UNCALIBRATED):
            raise InputError(f"A text was left unchecked: {case.detection.reason}.")
        return case

    def replaced(self, variants: Iterable[Iterable[tuple[Span, str]]]) -> list[Logits]:
        """The classifier's answer with some words replaced, for each variant."""
        texts, answers = list(map(self.case.encoded.replacing, variants)), []

        def classify(case: Case) -> Work[None]:
            answers.extend((yield from case.classify(texts)))

        self.go_on(classify)
        return answers

    def confidence_drop(self, logits: Logits) -> float:
        own, rule = self.case.own_logits, self.case.rule
        return rule.probability(own, own) - rule.probability(own, logits)
