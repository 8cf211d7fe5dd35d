"""GradMLMD with cheap steps in front, each of which may settle a text early."""

from dataclasses import dataclass

import numpy as np

from clozeguard.cases import Case, Suspect
from clozeguard.deadline import Deadline
from clozeguard.detection import Ranking, Step
from clozeguard.guard import features
from clozeguard.guard.disguises import undisguise
from clozeguard.guard.lexicon import Lexicon
from clozeguard.guard.parts import GuardParts, sigmoid
from clozeguard.pipeline import Pipeline, Stage
from clozeguard.victim import Answer


@dataclass(frozen=True)
class Cascade(Pipeline):
    parts: GuardParts
    lexicon: Lexicon

    def stages(self) -> list[Stage]:
        return [
            self._rank,
            self._compare_normalised_form,
            self._gate,
            self._respell,
            self._score_spelling,
            self._mask_and_unmask,
            self._classify_refills,
            self._score,
        ]

    def _choose_suspects(self, case: Case, answer: Answer, deadline: Deadline) -> None:
        gate = self.parts.gate
        if gate is None or answer.word_states is None:
            case.features = features.gate_features(case, [0.0])
            super()._choose_suspects(case, answer, deadline)
            return
        # Not by BLAS, whose idle threads would spin on the cores that the graphs need.
        logits = np.einsum("ws,s->w", answer.word_states, gate.probe) + gate.probe_bias
        case.features = features.gate_features(case, logits)
        self._keep_the_top_words(case, list(map(sigmoid, logits)), Ranking.PROBE)

    def _compare_normalised_form(self, cases: list[Case], deadline: Deadline) -> None:
        """At full precision, like the label that it is compared with."""
        forms = []
        for case in cases:
            seen = case.reading.text[slice(*case.reading.span)]
            plain = undisguise(seen, self.lexicon)
            forms.append([] if plain == seen else [self.victim.tokenize(plain)])
        self._classify(self.victim.classify_exactly, cases, forms, deadline)
        for case, rows in zip(cases, forms, strict=True):
            if case.is_open and any(case.margin(case.logits[row]) < 0 for row in rows):
                self._decide(case, 1.0, Step.NORMALISED_FORM)

    def _gate(self, cases: list[Case], deadline: Deadline) -> None:
        """It only ever clears: by itself it would accuse every typo."""
        for case in cases:
            if self.parts.gate and self.parts.gate.clears(case.features):
                self._decide(case, 0.0, Step.GATE)

    def _respell(self, cases: list[Case], deadline: Deadline) -> None:
        """Mend all the suspects at once. A harmless typo then changes nothing."""
        for case in cases:
            for suspect in case.suspects:
                deadline.check()
                suspect.respelling = self.lexicon.respell(suspect.text)
            mended = [(each.word, each.respelling) for each in case.suspects if each.respelling]
            case.respelt = self.victim.tokenize(case.reading.replacing(mended)) if mended else None
        variants = [[case.respelt] if case.respelt else [] for case in cases]
        self._classify(self.victim.classify, cases, variants, deadline)

    def _score_spelling(self, cases: list[Case], deadline: Deadline) -> None:
        for case in cases:
            case.features |= features.spelling_features(case, self._suspicions(case))
            if (score := self.parts.score_from_spelling(case.features)) is not None:
                self._decide(case, score, Step.SPELLING, self._keywords(case))

    def _score(self, cases: list[Case], deadline: Deadline) -> None:
        for case in cases:
            case.features |= features.refill_features(case, self._suspicions(case), self.lexicon)
            self._decide(
                case, self.parts.refills(case.features), Step.REFILLS, self._keywords(case)
            )

    def _suspicions(self, case: Case) -> list[float]:
        """The chance that each suspect was planted. Only the probe gives one."""
        # In a text whose script the models do not know, every word looks odd to them.
        in_foreign_text = self.lexicon.is_foreign(case.reading.text[slice(*case.reading.span)])

        def suspicion(suspect: Suspect) -> float:
            if in_foreign_text and self.lexicon.is_foreign(suspect.text):
                return 0.0
            return (suspect.importance or 0.0) if self.parts.gate else 1.0

        return list(map(suspicion, case.suspects))
