"""GradMLMD over a group of texts: rank, mask, unmask, classify, score, decide."""

import logging
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TypeVar

import numpy as np

from clozeguard.deadline import Deadline, DeadlineExceededError
from clozeguard.detection import Detection, Keyword, Queries, Reason, Verdict
from clozeguard.masked_model import Cloze, MaskedModel
from clozeguard.profiles import Settings
from clozeguard.scoring import decide, flip_score, top_keywords
from clozeguard.victim import Reading, TokenIds, Victim
from clozeguard.words import Word

logger = logging.getLogger("clozeguard")

Query = TypeVar("Query", bound=Hashable)
Result = TypeVar("Result")


@dataclass
class _Suspect:
    """A keyword on its way through the stages."""

    word: Word
    importance: float | None
    refills: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()


@dataclass
class _Case:
    """A text on its way through the stages. It is unchecked until the last one."""

    reading: Reading
    detection: Detection
    suspects: list[_Suspect] = field(default_factory=list)

    def count(self, victim: int = 0, mlm: int = 0, gradient: int = 0) -> None:
        sent = self.detection.queries
        queries = Queries(sent.victim + victim, sent.mlm + mlm, sent.gradient + gradient)
        self.detection = replace(self.detection, queries=queries)

    def fail(self, model: str) -> None:
        logger.error("The %s gave NaN or infinity, so a text was left unchecked.", model)
        self.detection = replace(self.detection, reason=Reason.MODEL_ERROR)


@dataclass(frozen=True)
class Pipeline:
    victim: Victim
    masked_model: MaskedModel
    settings: Settings
    threshold: float | None

    def examine(self, readings: Sequence[Reading], deadline: Deadline) -> list[Detection]:
        """Each stage takes the rows of all the texts together."""
        cases = [_Case(reading, self._unchecked(reading)) for reading in readings]
        try:
            self._rank(cases, deadline)
            self._mask_and_unmask(_open(cases), deadline)
            self._classify_refills(_open(cases), deadline)
            for case in _open(cases):
                self._score_and_decide(case)
        except DeadlineExceededError:
            for case in _open(cases):
                case.detection = replace(case.detection, reason=Reason.DEADLINE)
        return [case.detection for case in cases]

    def _unchecked(self, reading: Reading) -> Detection:
        return Detection(
            verdict=Verdict.UNCHECKED,
            threshold=self.threshold,
            word_count=len(reading.words),
            truncated=reading.truncated,
        )

    def _rank(self, cases: list[_Case], deadline: Deadline) -> None:
        answers = _ask_once(self.victim.answer, [case.reading for case in cases], deadline)
        for case in cases:
            answer = answers[case.reading]
            words, importances = case.reading.words, answer.importances
            if importances is None:
                case.count(victim=1)
                case.suspects = [_Suspect(word, None) for word in words]
            else:
                case.count(gradient=1)
                chosen = top_keywords(importances, self.settings.r)
                case.suspects = [_Suspect(words[index], importances[index]) for index in chosen]
            if answer.is_finite:
                label = self.victim.label(answer.logits)
                case.detection = replace(case.detection, label=label, confidence=answer.confidence)
            else:
                case.fail("classifier")

    def _mask_and_unmask(self, cases: list[_Case], deadline: Deadline) -> None:
        def mask(case: _Case, suspect: _Suspect) -> Cloze:
            deadline.check()
            return self.masked_model.mask(*case.reading.around(suspect.word))

        clozes = [[mask(case, suspect) for suspect in case.suspects] for case in cases]
        refills = _ask_once(self.masked_model.refill, chain(*clozes), deadline)
        for case, own in zip(cases, clozes, strict=True):
            case.count(mlm=len(set(own)))
            for suspect, cloze in zip(case.suspects, own, strict=True):
                suspect.refills = refills[cloze] or ()
            if not all(suspect.refills for suspect in case.suspects):
                case.fail("masked model")

    def _classify_refills(self, cases: list[_Case], deadline: Deadline) -> None:
        def rebuild(case: _Case, suspect: _Suspect) -> list[TokenIds]:
            deadline.check()
            before, after = case.reading.around(suspect.word)
            return [self.victim.tokenize(before + refill + after) for refill in suspect.refills]

        rebuilt = [[rebuild(case, suspect) for suspect in case.suspects] for case in cases]
        # A refill that gives back the input keeps the input's label, at no query.
        changed = [
            [row for row in dict.fromkeys(chain(*own)) if row != case.reading.ids]
            for case, own in zip(cases, rebuilt, strict=True)
        ]
        logits = _ask_once(self.victim.classify, chain(*changed), deadline)
        for case, own, asked in zip(cases, rebuilt, changed, strict=True):
            case.count(victim=len(asked))
            if not all(np.isfinite(logits[row]).all() for row in asked):
                case.fail("classifier")
                continue
            labels = {row: self.victim.label(logits[row]) for row in asked}
            labels[case.reading.ids] = str(case.detection.label)
            for suspect, rows in zip(case.suspects, own, strict=True):
                suspect.labels = tuple(labels[row] for row in rows)

    def _score_and_decide(self, case: _Case) -> None:
        keywords = tuple(
            Keyword(
                word=case.reading.text[suspect.word.start : suspect.word.end],
                start=suspect.word.start,
                end=suspect.word.end,
                importance=suspect.importance,
                refills=suspect.refills,
                refill_labels=suspect.labels,
                flips=sum(label != case.detection.label for label in suspect.labels),
            )
            for suspect in case.suspects
        )
        flips = [keyword.flips for keyword in keywords]
        score = flip_score(flips, len(case.reading.words), self.settings.k)
        case.detection = replace(
            case.detection,
            verdict=decide(score, self.threshold),
            reason=Reason.UNCALIBRATED if self.threshold is None else None,
            score=score,
            keywords=keywords,
        )


def _open(cases: list[_Case]) -> list[_Case]:
    return [case for case in cases if case.detection.reason is None]


def _ask_once(
    model: Callable[[list[Query], Deadline], list[Result]],
    queries: Iterable[Query],
    deadline: Deadline,
) -> dict[Query, Result]:
    distinct = list(dict.fromkeys(queries))
    return dict(zip(distinct, model(distinct, deadline), strict=True))
