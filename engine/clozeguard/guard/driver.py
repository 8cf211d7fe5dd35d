"""Takes texts through their method, with the queries of all of them in shared batches.

`examine_cases` does so on the caller's thread. `lanes` takes the same steps for a server.
"""

import logging
import math
import traceback
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, TypeVar

from clozeguard.deadline import DeadlineExceededError
from clozeguard.detection import Detection, Reason, Verdict
from clozeguard.errors import ClozeguardError, ModelError, OutageError, UnavailableError
from clozeguard.guard.asks import Ask, Model, UncheckedError, Work
from clozeguard.guard.case import Case, Method, Outcome
from clozeguard.guard.components import Components
from clozeguard.guard.verdict import detection_of
from clozeguard.models.classifier import Encoded
from clozeguard.models.masked_model import Choice, Cloze, Unmasked

logger = logging.getLogger("clozeguard")

# Texts examined together. More would hold more rows in memory, and be no faster.
_GROUP_SIZE = 16
# The keys and values that are kept of a long text take up to 20 kB for each character.
_MOST_CACHED_CHARACTERS = 4000
_CHARACTERS_A_TOKEN = 4


class Job:
    """One text's work, paused at an ask."""

    def __init__(self, case: Case, method: Method | None = None) -> None:
        self.case, self._work = case, _to_the_end(case, method or case.components.method)
        self.ask: Ask | None = None
        self.answers: list[Any] = []
        self.error: Exception | None = None
        """What its ask met with, in place of answers."""
        self.turns_waited = 0

    @property
    def wants_a_model(self) -> bool:
        is_unanswered = self.ask is not None and len(self.answers) < len(self.ask.queries)
        return is_unanswered and not (self.error or self.case.deadline.has_passed)

    def advance(self) -> bool:
        """To its next ask. False once its case has a detection."""
        try:
            while not self.wants_a_model:
                if self.ask is None:
                    self.ask = next(self._work)
                elif len(self.answers) == len(self.ask.queries):
                    self.ask = self._work.send(self.answers)
                else:
                    self.ask = self._work.throw(self.error or DeadlineExceededError())
                self.answers, self.error = [], None
        except StopIteration:
            return False
        return True


SomeJob = TypeVar("SomeJob", bound=Job)


def examine_cases(cases: Iterable[Case], method: Method | None = None) -> Iterator[Case]:
    """Lazily, so that any number of texts takes constant memory."""
    for group in groups_of(cases):
        run([Job(case, method) for case in group])
        yield from group


def examine_texts(
    texts: Iterable[str], components: Components, method: Method | None = None
) -> Iterator[Case]:
    return examine_cases((Case(text, components) for text in texts), method)


def groups_of(cases: Iterable[Case]) -> Iterator[list[Case]]:
    group: list[Case] = []
    for case in cases:
        group.append(case)
        cached = sum(len(each.guarded_text) for each in group if each.classifier.caches)
        if len(group) == _GROUP_SIZE or cached > _MOST_CACHED_CHARACTERS:
            yield group
            group = []
    if group:
        yield group


def run(jobs: Sequence[Job]) -> None:
    while jobs := [job for job in jobs if job.advance()]:
        answer(next_batch(jobs))


def next_batch(jobs: Sequence[SomeJob], most_tokens: float = math.inf) -> dict[SomeJob, list[Any]]:
    """For the model that has been waited for longest in all, so that rarer asks gather."""
    waiting: dict[tuple[Model, Job | None], dict[SomeJob, Sequence[Any]]] = defaultdict(dict)
    for job in jobs:
        assert job.ask
        model, queries, shared = job.ask
        waiting[model, None if shared else job][job] = queries[len(job.answers) :]
        job.turns_waited += 1
    # Squared, so that one job's long wait soon outweighs many short ones.
    chosen = max(waiting, key=lambda key: sum(job.turns_waited**2 for job in waiting[key]))
    # Rows that are rounded by their company must keep the company that they have alone.
    room = math.inf if chosen[1] else most_tokens
    batch: dict[SomeJob, list[Any]] = {}
    for job, queries in waiting[chosen].items():
        for query in queries:
            if batch and tokens_in(query) > room:
                break
            batch.setdefault(job, []).append(query)
            room, job.turns_waited = room - tokens_in(query), 0
    return batch


def answer(batch: Mapping[SomeJob, Sequence[Hashable]]) -> None:
    """At once. If that fails, each text is tried alone, to find whose fault it is."""
    ask = next(iter(batch)).ask
    assert ask
    distinct = list(dict.fromkeys(chain(*batch.values())))
    latest = max((job.case.deadline for job in batch), key=attrgetter("end"))
    try:
        latest.check()
        answers = dict(zip(distinct, ask.model(distinct, latest), strict=True))
    except Exception as error:
        for job, queries in batch.items():
            if len(batch) == 1 or isinstance(error, UnavailableError | OutageError):
                job.error = error
            else:
                answer({job: queries})
        return
    for job, queries in batch.items():
        job.answers += map(answers.__getitem__, queries)


def tokens_in(query: Any) -> int:
    if isinstance(query, Choice):
        query = query.cloze
    if isinstance(query, Encoded | Cloze | Unmasked):
        query = query.ids or getattr(query, "text", "")
    return len(query) // _CHARACTERS_A_TOKEN + 1 if isinstance(query, str) else len(query)


def log_fault(what: str, error: BaseException) -> None:
    """Without its message, which may quote a text."""
    where = "".join(traceback.format_tb(error.__traceback__))
    logger.error("%s %s:\n%s", what, type(error).__name__, where)


def _to_the_end(case: Case, method: Method) -> Work[None]:
    """One text's fault leaves only that text unchecked."""
    outcome: Outcome | Reason | None = Reason.MODEL_ERROR
    try:
        outcome = yield from method(case)
    except UncheckedError as stop:
        outcome = stop.reason
    except DeadlineExceededError:
        outcome = Reason.DEADLINE
    except ModelError as error:
        logger.error("%s A text was left unchecked.", error)
    except ClozeguardError:
        # A closed detector or a failed GPU is no text's fault.
        raise
    except Exception as error:
        log_fault("A text was left unchecked after", error)
    try:
        case.detection = detection_of(case, outcome)
    except Exception as error:
        log_fault("A text was left unchecked after", error)
        case.detection = Detection(verdict=Verdict.UNCHECKED, reason=Reason.MODEL_ERROR)
