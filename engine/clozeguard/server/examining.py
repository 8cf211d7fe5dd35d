"""Turns a request's inputs into jobs, and those into answers."""

import asyncio
import time
from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace
from itertools import chain

from clozeguard.bundle.manifest import Side
from clozeguard.deadline import Deadline
from clozeguard.detection import Classification, Detection, Reason, Verdict
from clozeguard.errors import InputError
from clozeguard.guard.asks import Ask, Work, require_finite
from clozeguard.guard.case import Case, Method
from clozeguard.guard.components import Components
from clozeguard.guard.label import TOO_MANY_TOKENS
from clozeguard.guard.turns import TimedJob
from clozeguard.models import MAX_CHARACTERS
from clozeguard.models.classifier import Encoded
from clozeguard.moderation.explanations import WHY_UNCHECKED
from clozeguard.moderation.probing import OnProbing, ProbingWatch
from clozeguard.server.answers import Answered, Predicted
from clozeguard.server.config import ServerConfig
from clozeguard.server.metrics import Metrics
from clozeguard.server.refusals import RefusalError
from clozeguard.server.rulings import (
    LONGEST_PIECE,
    NOTHING_BLOCKED,
    Examined,
    Ruling,
    examine_and_read,
    pieces_of,
    ruling_on,
)
from clozeguard.server.schemas import Parts, Senders
from clozeguard.server.worker import CLASSIFIER_FAILED, Worker
from clozeguard.text.words import MOST_CHARACTERS

# It is not worth trying again any sooner.
_RETRY_PROBING = {"Retry-After": "3600"}
_OUR_FAULTS = (Reason.DEADLINE, Reason.MODEL_ERROR, Reason.UNCALIBRATED)
_LEAST_WORK = 200


@dataclass
class Examiner:
    config: ServerConfig
    worker: Worker
    metrics: Metrics

    def __post_init__(self) -> None:
        self._watch = None if self.config.on_probing is OnProbing.OFF else ProbingWatch()

    def deadline(self, asked_ms: float | None = None) -> Deadline:
        limits = (asked_ms, self.config.deadline_ms)
        return Deadline(min((each for each in limits if each is not None), default=None))

    async def detect(
        self, batch: Sequence[Parts], deadline: Deadline, senders: Senders
    ) -> Answered[Detection]:
        with self.worker.serving() as components:
            jobs = await self._examine(batch, deadline, components, truncate=True)
        found = [
            self._decided(job.detection, job.case, sender)
            for job, sender in zip(jobs, senders, strict=True)
        ]
        return Answered(found, self._count(jobs, found))

    async def rule(
        self, texts: Sequence[str], deadline: Deadline, senders: Senders, needs_scores: bool = True
    ) -> list[Ruling]:
        """For a hosted service's route. A shortcut's estimates will not do as scores."""
        self._check_lengths(texts)
        is_long = sum(map(len, texts)) > LONGEST_PIECE
        splitting = map(pieces_of, texts)
        pieces = await asyncio.to_thread(lambda: list(splitting)) if is_long else list(splitting)
        owners = [at for at, own in enumerate(pieces) for _ in own]
        with self.worker.serving() as components:
            if not components.parameters.block:
                raise RefusalError(424, NOTHING_BLOCKED)
            components = replace(components, takes_shortcut=False) if needs_scores else components
            cases = [[Case(piece, components, deadline) for piece in own] for own in pieces]
            try:
                # The pieces of one text may well be near-copies of each other.
                watched = [own[0] for own in cases if own]
                jobs = await self._run(list(chain(*cases)), watched, deadline, examine_and_read)
            except RefusalError as refusal:
                raise (
                    RefusalError(503, str(refusal)) if refusal.status == 424 else refusal
                ) from None
        examined: list[list[Examined]] = [[] for _ in texts]
        for at, job in zip(owners, jobs, strict=True):
            examined[at].append((self._decided(job.detection, job.case, senders[at]), job.case))
        if jobs:
            self._count(jobs, [found for found, _ in chain(*examined)])
        return list(map(ruling_on, examined))

    def check_count(self, inputs: Sized) -> None:
        if len(inputs) > self.config.max_batch:
            raise RefusalError(422, f"A batch may have at most {self.config.max_batch} inputs.")

    async def predict(
        self,
        components: Components,
        batch: Sequence[Parts],
        deadline: Deadline,
        truncate: bool,
        side: Side | None,
        senders: Senders,
    ) -> Answered[Predicted]:
        """The classifier must answer, even for an input that is left unchecked."""
        side = side or ("right" if self.config.tei else components.classifier.spec.truncation_side)
        # These clients read the scores, so those must not be estimates.
        cutting = components.classifier.cutting(side)
        components = replace(components, classifier=cutting, takes_shortcut=False)
        given = batch
        if truncate and self.config.tei:
            kept = slice(MAX_CHARACTERS) if side == "right" else slice(-MAX_CHARACTERS, None)
            batch = [tuple(part[kept] for part in parts) for parts in batch]
        if any(len(part) > MAX_CHARACTERS for parts in batch for part in parts):
            raise RefusalError(422, f"A text may have at most {MAX_CHARACTERS:,} characters.")
        jobs = await self._examine(batch, deadline, components, truncate)
        found, labelling = [job.detection for job in jobs], list(jobs)
        if any(each.reason is Reason.MODEL_ERROR and not each.logits for each in found):
            raise RefusalError(424, CLASSIFIER_FAILED)
        if unlabelled := [at for at, each in enumerate(found) if not each.logits]:
            for at in unlabelled:
                case = Case(batch[at], components, may_cut=truncate)
                labelling[at] = TimedJob(case, jobs[at].characters, _classify)
            await self.worker.run([labelling[at] for at in unlabelled])

        predictions = []
        for at, (each, job) in enumerate(zip(found, labelling, strict=True)):
            if not (own := job.detection).logits:
                raise RefusalError(424, CLASSIFIER_FAILED)
            if (was_cut := batch[at] != given[at]) and each.verdict is Verdict.CLEAN:
                each = each.with_fields(verdict=Verdict.UNCHECKED, reason=Reason.TOO_LONG)
            # A text that was not examined may still be blocked.
            each = self._decided(each.with_fields(labels=own.labels), jobs[at].case, senders[at])
            answer = Classification(own.probabilities, own.logits, own.truncated or was_cut)
            predictions.append(Predicted(answer, each, len(job.case.encoded.ids)))
        return Answered(predictions, self._count(jobs, [each.detection for each in predictions]))

    def _decided(self, found: Detection, case: Case, sender: str | None) -> Detection:
        return self.worker.moderator.decide(found, case.guarded_text, sender, case.callers_deadline)

    async def _examine(
        self, batch: Sequence[Parts], deadline: Deadline, components: Components, truncate: bool
    ) -> list[TimedJob]:
        self.check_count(batch)
        given = (parts if parts[1:] else parts[0] for parts in batch)
        cases = [Case(each, components, deadline, truncate) for each in given]
        return await self._run(cases, cases, deadline)

    async def _run(
        self,
        cases: Sequence[Case],
        watched: Sequence[Case],
        deadline: Deadline,
        method: Method | None = None,
    ) -> list[TimedJob]:
        jobs = [TimedJob(case, sum(map(len, _parts_of(case))), method) for case in cases]
        self.worker.check_room([job.characters for job in jobs])
        self._watch_for_probing(watched)
        if jobs:
            await self.worker.run(jobs, deadline)
        return jobs

    def _check_lengths(self, texts: Sequence[str]) -> None:
        """A request may be as much work as a full batch is on the other routes."""
        if any(len(text) > MAX_CHARACTERS for text in texts):
            raise RefusalError(422, f"A text may have at most {MAX_CHARACTERS:,} characters.")
        most = max(self.config.max_batch * MOST_CHARACTERS, MAX_CHARACTERS)
        if sum(max(len(text), _LEAST_WORK) for text in texts) > most:
            limit = f"{most:,} characters in all, and each counts as {_LEAST_WORK} or more"
            raise RefusalError(422, f"A request's texts may have {limit}.")

    def _count(self, jobs: Sequence[TimedJob], found: Sequence[Detection]) -> dict[str, float]:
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
            case.is_probing = True


def decided(rulings: list[Ruling]) -> list[Ruling]:
    """A text that could not be checked is neither a violation nor a pass, so it is an error."""
    for at, each in enumerate(rulings):
        if each.unchecked:
            which = f"Text {at + 1}" if rulings[1:] else "The text"
            cause = f"{which} could not be checked: {WHY_UNCHECKED[each.unchecked]}."
            raise RefusalError(503 if each.unchecked in _OUR_FAULTS else 422, cause)
    return rulings


def _parts_of(case: Case) -> Sequence[str]:
    return [case.given] if isinstance(case.given, str) else case.given


def _classify(case: Case) -> Work[None]:
    """For an input that is not examined, such as a pair."""
    classifier = case.classifier
    query, case.is_truncated = classifier.encode_checked(*case.given)
    if case.is_truncated and not case.may_cut:
        raise InputError(TOO_MANY_TOKENS)
    [logits] = yield Ask(classifier.classify_exactly, [query], classifier.shares_batches)
    require_finite("classifier", logits)
    ids = () if isinstance(query, str) else query
    case.encoded, case.own_logits = Encoded("", [], (0, 0), ids=ids), logits
