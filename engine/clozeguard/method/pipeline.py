"""Takes texts through a profile's stages, with the queries of all of them in shared batches."""

import logging
import traceback
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

from clozeguard.deadline import DeadlineExceededError
from clozeguard.detection import Reason, Step
from clozeguard.errors import ClozeguardError, ModelError, OutageError, UnavailableError
from clozeguard.method.asks import Model, OverBudgetError, Work
from clozeguard.method.cases import Case, Stage
from clozeguard.method.components import Components
from clozeguard.method.paper import pass_blocked
from clozeguard.method.verdict import decide

logger = logging.getLogger("clozeguard")

# Texts examined together. More would hold more rows in memory, and be no faster.
_GROUP_SIZE = 16
# The keys and values that are kept of a long text take up to 20 kB for each character.
_MOST_CACHED_CHARACTERS = 4000

Asked = dict[Case, Sequence[Hashable]]


def examine(cases: Iterable[Case], stages: Sequence[Stage]) -> Iterator[Case]:
    """Each text goes through the stages until one decides it, or leaves it unchecked."""
    for group in groups_of(cases):
        examine_group(group, stages)
        yield from group


def examine_group(group: Sequence[Case], stages: Sequence[Stage]) -> None:
    for stage in stages:
        if not (going_on := [case for case in group if case.is_open]):
            break
        _run_together({case: work_on(case, [stage]) for case in going_on})


def examine_texts(
    texts: Iterable[str], stages: Sequence[Stage], components: Components
) -> Iterator[Case]:
    return examine((Case(text, components) for text in texts), stages)


def work_on(case: Case, stages: Sequence[Stage]) -> Work[None]:
    for stage in stages:
        if case.is_open:
            # What the classifier blocks is settled, however late it is.
            if stage is not pass_blocked:
                case.deadline.check()
            yield from stage(case) or ()


def groups_of(cases: Iterable[Case]) -> Iterator[list[Case]]:
    group: list[Case] = []
    for case in cases:
        group.append(case)
        cached = sum(len(each.guarded_text) for each in group if each.classifier.caches)
        if len(group) == _GROUP_SIZE or cached > _MOST_CACHED_CHARACTERS:
            yield group
            group = []
    yield group


def _run_together(jobs: Mapping[Case, Work[None]]) -> None:
    """Run each job as far as its next ask, answer all the asks, and repeat."""
    replies: dict[Case, Any] = dict.fromkeys(jobs)
    while replies:
        waiting: dict[tuple[Model, Case | None], Asked] = {}
        for case, reply in replies.items():
            with faults_kept_to(case), suppress(StopIteration):
                ask = jobs[case].send(reply)
                case.deadline.check()
                batch = (ask.model, None if ask.shared else case)
                waiting.setdefault(batch, {})[case] = ask.queries
        replies = {}
        for (model, _), asked in waiting.items():
            replies |= answer(model, asked)


def answer(model: Model, asked: Asked) -> dict[Case, list[Any]]:
    """In one batch. If that fails, each text is tried alone, to find whose fault it is."""
    if len(asked) > 1:
        try:
            return _answer_at_once(model, asked)
        except UnavailableError as error:
            logger.error("%s %d texts were left unchecked.", error, len(asked))
            for case in asked:
                case.note(reason=Reason.MODEL_ERROR)
            return {}
        except OutageError:
            raise
        except Exception:
            pass
    replies: dict[Case, list[Any]] = {}
    for case, queries in asked.items():
        with faults_kept_to(case):
            case.deadline.check()
            replies |= _answer_at_once(model, {case: queries})
    return replies


def _answer_at_once(model: Model, asked: Asked) -> dict[Case, list[Any]]:
    distinct = list(dict.fromkeys(chain(*asked.values())))
    latest = max((case.deadline for case in asked), key=lambda deadline: deadline.end)
    answers = dict(zip(distinct, model(distinct, latest), strict=True))
    return {case: [answers[query] for query in queries] for case, queries in asked.items()}


@contextmanager
def faults_kept_to(case: Case) -> Iterator[None]:
    try:
        yield
    except DeadlineExceededError:
        case.note(reason=Reason.DEADLINE)
    except OverBudgetError:
        # What was found by then still counts.
        case.is_cut_short = True
        decide(case, 0.0, Step.READING)
    except ModelError as error:
        logger.error("%s A text was left unchecked.", error)
        case.note(reason=Reason.MODEL_ERROR)
    except ClozeguardError:
        # A closed detector or a failed GPU is no text's fault.
        raise
    except Exception as error:
        # Without its message, which may quote the text.
        where = "".join(traceback.format_tb(error.__traceback__))
        logger.error("A text was left unchecked after %s:\n%s", type(error).__name__, where)
        case.note(reason=Reason.MODEL_ERROR)
