"""GradMLMD over a group of texts: rank, mask, unmask, classify, score, decide."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import TypeVar

import numpy as np

from clozeguard.bundle import Side
from clozeguard.cases import Case, Suspect
from clozeguard.deadline import NO_DEADLINE, Deadline, DeadlineExceededError
from clozeguard.decisions import Logits
from clozeguard.detection import Detection, Keyword, Ranking, Reason, Step, Verdict
from clozeguard.margin_classifier import MarginClassifier
from clozeguard.masked_model import Cloze, MaskedModel
from clozeguard.occlusion import occlusion_importances
from clozeguard.profiles import Settings
from clozeguard.scoring import decide, flip_score, top_keywords
from clozeguard.victim import Answer, Reading, TokenIds, Victim
from clozeguard.words import reason_to_refuse

# Texts examined together. More would hold more rows in memory, and be no faster.
GROUP_SIZE = 16

Query = TypeVar("Query", bound=Hashable)
Result = TypeVar("Result")
Stage = Callable[[list[Case], Deadline], None]

_NOTHING_READ = Reading("", (), [], truncated=False, span=(0, 0))


@dataclass(frozen=True)
class Pipeline:
    victim: Victim
    masked_model: MaskedModel
    settings: Settings
    threshold: float | None
    watch_labels: frozenset[str] | None
    classifier: MarginClassifier | None = field(default=None, kw_only=True)
    """It scores in place of the flip count."""

    def stages(self) -> list[Stage]:
        """Each takes the rows of all the open texts together."""
        return [self._rank, self._mask_and_unmask, self._classify_refills, self._score]

    def examine(
        self, texts: Iterable[str], deadline: Deadline = NO_DEADLINE, side: Side | None = None
    ) -> Iterator[Case]:
        remaining = iter(texts)
        # Only the fused graphs are known to round a row alike in every batch.
        size = GROUP_SIZE if self.victim.spec.route == "fused" else 1
        while cases := [self._admit(text, side) for text in islice(remaining, size)]:
            try:
                for stage in self.stages():
                    stage([case for case in cases if case.is_open], deadline)
            except DeadlineExceededError:
                for case in cases:
                    if case.is_open:
                        case.note(reason=Reason.DEADLINE)
            yield from cases

    def _admit(self, text: str, side: Side | None) -> Case:
        unchecked = Detection(verdict=Verdict.UNCHECKED, threshold=self.threshold)
        reason = reason_to_refuse(text)
        case = Case(
            _NOTHING_READ if reason else self.victim.read(text, side), unchecked, self.victim.rule
        )
        if case.reading.words:
            case.note(word_count=len(case.reading.words), truncated=case.reading.truncated)
        else:
            case.note(reason=reason or Reason.EMPTY)
        return case

    def _rank(self, cases: list[Case], deadline: Deadline) -> None:
        answers = _ask_once(self.victim.answer, [case.reading for case in cases], deadline)
        for case in cases:
            answer = answers[case.reading]
            case.count(**{"victim" if answer.importances is None else "gradient": 1})
            if not answer.is_finite:
                case.fail("classifier")
                continue
            case.logits[case.reading.ids] = answer.logits
            self._note_the_decision(case)
            names = case.detection.labels or [case.detection.label]
            if self.watch_labels is None or self.watch_labels.intersection(names):
                self._choose_suspects(case, answer, deadline)
            else:
                case.note(reason=Reason.NOT_WATCHED)

    def _note_the_decision(self, case: Case) -> None:
        rule, logits = case.rule, case.own_logits
        case.note(
            label=rule.label(logits),
            labels=rule.labels(logits),
            confidence=rule.confidence(logits),
            probabilities=self.victim.by_label(rule.probabilities(logits)),
            logits=self.victim.by_label(logits),
        )

    def _choose_suspects(self, case: Case, answer: Answer, deadline: Deadline) -> None:
        if not self.settings.ranks_words:
            self._keep_the_top_words(case, None, None)
        elif answer.importances is not None:
            self._keep_the_top_words(case, answer.importances, Ranking.GRADIENT)
        else:
            self._keep_the_top_words(case, self._occlude(case, deadline), Ranking.OCCLUSION)

    def _occlude(self, case: Case, deadline: Deadline) -> list[float]:
        def margin_drops(rows: list[TokenIds]) -> list[float]:
            self._classify(self.victim.classify, [case], [rows], deadline)
            return [case.margin(case.own_logits) - case.margin(case.logits[row]) for row in rows]

        capped = self.settings.most_words is not None
        return occlusion_importances(case.reading, margin_drops, capped)

    def _keep_the_top_words(
        self, case: Case, importances: Sequence[float] | None, ranked_by: Ranking | None
    ) -> None:
        case.note(ranked_by=ranked_by)
        text, words = case.reading.text, case.reading.words
        chosen = top_keywords(importances, self.settings) if importances else range(len(words))
        case.suspects = [
            Suspect(word, text[word.start : word.end], importances[index] if importances else None)
            for index in chosen
            for word in [words[index]]
        ]

    def _mask_and_unmask(self, cases: list[Case], deadline: Deadline) -> None:
        def mask(case: Case, suspect: Suspect) -> Cloze:
            deadline.check()
            # The flip count has no use for the word, and without it more rows are alike.
            word = "" if self.settings.score == "flips" else suspect.text
            return self.masked_model.mask(*case.reading.around(suspect.word), word)

        clozes = [[mask(case, suspect) for suspect in case.suspects] for case in cases]
        fillings = _ask_once(self.masked_model.refill, chain(*clozes), deadline)
        for case, own in zip(cases, clozes, strict=True):
            case.count(mlm=len(set(own)))
            for suspect, cloze in zip(case.suspects, own, strict=True):
                suspect.refills, suspect.surprisal = fillings[cloze]
            if not np.isfinite([suspect.surprisal for suspect in case.suspects]).all():
                case.fail("masked model")

    def _classify_refills(self, cases: list[Case], deadline: Deadline) -> None:
        def rebuild(case: Case, suspect: Suspect) -> list[TokenIds]:
            deadline.check()
            before, after = case.reading.around(suspect.word)
            return [self.victim.tokenize(before + refill + after) for refill in suspect.refills]

        rebuilt = [[rebuild(case, suspect) for suspect in case.suspects] for case in cases]
        self._classify(self.victim.classify, cases, [chain(*own) for own in rebuilt], deadline)
        for case, own in zip(cases, rebuilt, strict=True):
            for suspect, rows in zip(case.suspects, own, strict=True):
                suspect.refill_logits = tuple(case.logits[row] for row in rows)

    def _classify(
        self,
        model: Callable[[list[TokenIds], Deadline], list[Logits]],
        cases: list[Case],
        variants: Sequence[Iterable[TokenIds]],
        deadline: Deadline,
    ) -> None:
        """A variant that gives back the input, or one seen before, costs no query."""
        unseen = [
            [row for row in dict.fromkeys(rows) if row not in case.logits]
            for case, rows in zip(cases, variants, strict=True)
        ]
        logits = _ask_once(model, chain(*unseen), deadline)
        for case, rows in zip(cases, unseen, strict=True):
            case.count(victim=len(rows))
            case.logits.update((row, logits[row]) for row in rows)
            if not all(np.isfinite(logits[row]).all() for row in rows):
                case.fail("classifier")

    def _score(self, cases: list[Case], deadline: Deadline) -> None:
        for case in cases:
            keywords = self._keywords(case)
            if self.classifier:
                score = self.classifier(case.refill_margins())
            else:
                flips = [keyword.flips for keyword in keywords]
                score = flip_score(flips, len(case.reading.words), self.settings.k)
            self._decide(case, score, Step.REFILLS, keywords)

    def _keywords(self, case: Case) -> tuple[Keyword, ...]:
        keywords = []
        for suspect in case.suspects:
            refills, logits = suspect.refills, suspect.refill_logits
            if suspect.respelling and case.respelt:
                refills, logits = (
                    (suspect.respelling, *refills),
                    (case.logits[case.respelt], *logits),
                )
            labels = tuple(map(case.rule.label, logits))
            flips = sum(label != case.detection.label for label in labels)
            start, end, _ = suspect.word
            keywords.append(
                Keyword(suspect.text, start, end, suspect.importance, refills, labels, flips)
            )
        return tuple(keyword for keyword in keywords if keyword.refills)

    def _decide(
        self, case: Case, score: float, step: Step, keywords: tuple[Keyword, ...] = ()
    ) -> None:
        verdict = decide(score, self.threshold)
        case.note(verdict=verdict, score=score, decided_by=step, keywords=keywords)
        if verdict is Verdict.UNCHECKED:
            case.note(reason=Reason.UNCALIBRATED)
        elif verdict is Verdict.ADVERSARIAL:
            variants = list(case.logits.values())
            case.note(original_label=case.rule.likeliest_other(case.own_logits, variants))


def _ask_once(
    model: Callable[[list[Query], Deadline], list[Result]],
    queries: Iterable[Query],
    deadline: Deadline,
) -> dict[Query, Result]:
    distinct = list(dict.fromkeys(queries))
    return dict(zip(distinct, model(distinct, deadline), strict=True))
