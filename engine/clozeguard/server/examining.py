"""Turns a request's inputs into jobs, and those into answers."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from clozeguard.bundle import Side
from clozeguard.deadline import Deadline
from clozeguard.detection import Classification, Detection, Reason, Verdict
from clozeguard.errors import InputError
from clozeguard.method import Ask, Case, Components, Work, classification
from clozeguard.method.pipeline import work_on
from clozeguard.models import MAX_CHARACTERS
from clozeguard.probing import OnProbing, ProbingWatch
from clozeguard.server.answers import Answered, Predicted
from clozeguard.server.config import ServerConfig
from clozeguard.server.jobs import Job
from clozeguard.server.metrics import Metrics
from clozeguard.server.refusals import RefusalError
from clozeguard.server.schemas import Parts, Senders
from clozeguard.server.worker import CLASSIFIER_FAILED, Worker

_TOO_MANY_TOKENS = 'An input has too many tokens. Send "truncate": true to cut it.'
# It is not worth trying again any sooner.
_RETRY_PROBING = {"Retry-After": "3600"}


@dataclass
class Examiner:
    config: ServerConfig
    worker: Worker
    metrics: Metrics

    def __post_init__(self) -> None:
        self._watch = None if self.config.on_probing is OnProbing.OFF else ProbingWatch()

    async def detect(
        self, batch: Sequence[Parts], deadline: Deadline, senders: Senders
    ) -> Answered[Detection]:
        jobs = await self._examine(batch, deadline, self.worker.components(), truncate=True)
        found = [
            self._decided(_detection(job), job.case, sender)
            for job, sender in zip(jobs, senders, strict=True)
        ]
        return Answered(found, self._count(jobs, found))

    async def predict(
        self,
        batch: Sequence[Parts],
        deadline: Deadline,
        truncate: bool,
        side: Side | None,
        senders: Senders,
    ) -> Answered[Predicted]:
        """The classifier must answer, even for an input that is left unchecked."""
        components = self.worker.components()
        side = side or ("right" if self.config.tei else components.classifier.spec.truncation_side)
        components = replace(components, classifier=components.classifier.cutting(side))
        given = batch
        if truncate and self.config.tei:
            kept = slice(MAX_CHARACTERS) if side == "right" else slice(-MAX_CHARACTERS, None)
            batch = [tuple(part[kept] for part in parts) for parts in batch]
        if any(len(part) > MAX_CHARACTERS for parts in batch for part in parts):
            raise RefusalError(422, f"A text may have at most {MAX_CHARACTERS:,} characters.")
        jobs = await self._examine(batch, deadline, components, truncate)
        found = list(map(_detection, jobs))
        if any(each.reason is Reason.MODEL_ERROR and not each.logits for each in found):
            raise RefusalError(424, CLASSIFIER_FAILED)
        unlabelled = {}
        for at in (at for at, each in enumerate(found) if not each.logits):
            case = Case(batch[at], components)
            unlabelled[at] = Job(case, _classify(case, truncate), jobs[at].characters)
        if unlabelled:
            await self.worker.run(list(unlabelled.values()))
        predictions = []
        for at, each in enumerate(found):
            numbers = each.probabilities, each.logits, each.truncated, each.label, each.labels
            tokens = len(jobs[at].case.reading.ids) if each.logits else 0
            own = (
                unlabelled[at].result.result()
                if at in unlabelled
                else (Classification(*numbers), tokens)
            )
            if own is None:
                raise RefusalError(424, CLASSIFIER_FAILED)
            was_cut = own[0].truncated or batch[at] != given[at]
            if batch[at] != given[at] and each.verdict is Verdict.CLEAN:
                each = each.with_fields(verdict=Verdict.UNCHECKED, reason=Reason.TOO_LONG)
            # A text that was not examined may still be blocked.
            labelled = each.with_fields(labels=own[0].labels)
            each = self._decided(labelled, jobs[at].case, senders[at])
            predictions.append(Predicted(replace(own[0], truncated=was_cut), each, own[1]))
        return Answered(predictions, self._count(jobs, [each.detection for each in predictions]))

    def _decided(self, found: Detection, case: Case, sender: str | None) -> Detection:
        return self.worker.moderator.decide(found, case.guarded_text, sender, case.deadline)

    async def _examine(
        self, batch: Sequence[Parts], deadline: Deadline, components: Components, truncate: bool
    ) -> list[Job]:
        if len(batch) > self.config.max_batch:
            raise RefusalError(422, f"A batch may have at most {self.config.max_batch} inputs.")
        self.worker.check_room(list(map(_length, batch)))
        cases = [Case(parts if parts[1:] else parts[0], components, deadline) for parts in batch]
        self._watch_for_probing(cases)
        read, *others = self.worker.ready().stages
        stages = [read, *others] if truncate else [read, _refuse_if_cut, *others]
        jobs = [
            Job(case, work_on(case, stages), _length(parts))
            for case, parts in zip(cases, batch, strict=True)
        ]
        await self.worker.run(jobs, deadline)
        return jobs

    def _count(self, jobs: Sequence[Job], found: Sequence[Detection]) -> dict[str, float]:
        """Return the request's seconds in each stage: those of its slowest text there."""
        seconds: dict[str, float] = {}
        for job in jobs:
            for stage, own in dict(job.seconds).items():
                seconds[stage] = max(own, seconds.get(stage, 0))
        total = time.perf_counter() - jobs[0].queued_at
        seconds.setdefault("queue", total)
        seconds["work"] = max(0.0, total - seconds["queue"])
        self.metrics.count(found, seconds)
        return seconds

    def _watch_for_probing(self, cases: Sequence[Case]) -> None:
        probing = [case for case in cases if self._watch and self._watch.sees(case.guarded_text)]
        self.metrics.probing.inc(len(probing))
        if probing and self.config.on_probing is OnProbing.REFUSE:
            raise RefusalError(429, "Many near-copies of this text came lately.", _RETRY_PROBING)
        for case in probing:
            case.note(probing=True)


def _length(parts: Parts) -> int:
    return sum(map(len, parts))


def _refuse_if_cut(case: Case) -> None:
    if case.reading.truncated:
        raise InputError(_TOO_MANY_TOKENS)


def _classify(case: Case, truncate: bool) -> Work[tuple[Classification, int]]:
    """With the number of its tokens."""
    classifier = case.classifier
    encoded, truncated = classifier.encode_checked(*case.given)
    if truncated and not truncate:
        raise InputError(_TOO_MANY_TOKENS)
    [logits] = yield Ask(classifier.classify_exactly, [encoded], classifier.shares_batches)
    tokens = 0 if isinstance(encoded, str) else len(encoded)
    return classification(classifier.rule, logits, truncated), tokens


def _detection(job: Job) -> Detection:
    """As it stands. The lane may not have noticed yet that the time is up."""
    found = job.case.detection
    if found.verdict is Verdict.UNCHECKED and found.reason is None:
        return replace(found, reason=Reason.DEADLINE, score=None, decided_by=None, keywords=())
    return found
