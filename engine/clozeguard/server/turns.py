"""Chooses the rows of a lane's next batch."""

import math
import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from clozeguard.method.asks import Model
from clozeguard.models import Choice, Cloze, Reading
from clozeguard.models.masked_model import Unmasked
from clozeguard.server.jobs import Job

Batch = dict[Job, list[Hashable]]

_CHARACTERS_A_TOKEN = 4
# A long text's keys and values take tens of MB, so with this many no other text is begun.
_MOST_CACHES = 4
# What any request may use, before it is held to an even share of the time.
_FREE_SECONDS = 0.25


def next_batch(jobs: Sequence[Job], batch_tokens: int) -> Batch:
    """For the model that has been waited for longest in all, so that rarer asks gather."""
    waiting: dict[tuple[Model, Job | None], dict[Job, Sequence[Hashable]]] = defaultdict(dict)
    # A request that waits its turn keeps its caches, so there is room for those of a few.
    fair = _within_their_share(_within_memory(jobs, 3 * _MOST_CACHES))
    for job in _within_memory(fair, _MOST_CACHES):
        assert job.ask
        model, queries, shared = job.ask
        waiting[model, None if shared else job][job] = queries[len(job.answers) :]
    now = time.perf_counter()
    # Squared, so that one job's long wait soon outweighs many short ones.
    chosen = max(waiting, key=lambda key: sum((now - job.ready_at) ** 2 for job in waiting[key]))
    # Rows that are rounded by their company must keep the company that they have alone.
    room = math.inf if chosen[1] else batch_tokens
    batch: Batch = {}
    for job, queries in waiting[chosen].items():
        for query in queries:
            if batch and tokens_in(query) > room:
                break
            batch.setdefault(job, []).append(query)
            room -= tokens_in(query)
    return batch


def tokens_in(query: Any) -> int:
    if isinstance(query, Choice):
        query = query.cloze
    if isinstance(query, Reading | Cloze | Unmasked):
        query = query.ids or getattr(query, "text", "")
    return len(query) // _CHARACTERS_A_TOKEN + 1 if isinstance(query, str) else len(query)


def _within_their_share(jobs: Sequence[Job]) -> Sequence[Job]:
    """Or where all are past it, those of the request that is least so."""
    shares, now = {job.share for job in jobs}, time.perf_counter()
    excess = {each: each.seconds - (now - each.began) / len(shares) for each in shares}
    most = max(min(excess.values()), _FREE_SECONDS)
    return [job for job in jobs if excess[job.share] <= most]


def _within_memory(jobs: Sequence[Job], most_caches: int) -> Sequence[Job]:
    holding = [job for job in jobs if job.case.holds_cache]
    return holding if len(holding) >= most_caches else jobs
