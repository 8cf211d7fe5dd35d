"""Times several arms on the same texts, one text a call, in one interleaved run."""

import random
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from clozeguard_bench.speed.arms import CONFIDENCE, Arm, Call, Worker, running
from clozeguard_bench.speed.optimum_worker import OptimumWorker, running_optimum

_WARM_UP_TEXT = "one short sentence , so that the first timed call finds everything loaded ."


def time_arms(
    bundles: Mapping[Arm, Path], texts: Iterable[str], threads: int | None
) -> list[dict[str, Any]]:
    """Summarise each arm, with ratios against the first."""
    with ExitStack() as stack:
        workers: dict[Arm, Worker | OptimumWorker] = {
            arm: stack.enter_context(running_optimum(arm.environment, bundle, threads))
            if arm.environment
            else stack.enter_context(running(arm, bundle, threads))
            for arm, bundle in bundles.items()
        }
        for worker in workers.values():
            worker.call(_WARM_UP_TEXT)
        calls: dict[Arm, list[Call]] = {arm: [] for arm in workers}
        shuffler = random.Random(0)
        for text in texts:
            # A new order for each text, so that no arm always follows the same one.
            for arm in shuffler.sample(list(workers), len(workers)):
                calls[arm].append(workers[arm].call(text))
        alone = next((calls[arm] for arm in workers if arm.method == CONFIDENCE), None)
        return [
            {
                "name": arm.name,
                **asdict(arm.settings),
                "start_up_s": worker.start_up_seconds,
                "peak_memory_mb": worker.peak_memory_bytes() / 1e6,
                "passes": alone and passes(calls[arm], alone),
                **summarise(calls[arm], baseline=next(iter(calls.values()))),
            }
            for arm, worker in workers.items()
        ]


def passes(calls: Sequence[Call], alone: Sequence[Call]) -> dict[str, float]:
    """Time in units of the classifier alone, which carries from machine to machine."""
    times, unit = _milliseconds(calls), _milliseconds(alone)
    each = {f"p{rank}": float(np.percentile(times / unit, rank)) for rank in (50, 99)}
    return {"mean": float(times.sum() / unit.sum()), **each}


def summarise(calls: Sequence[Call], baseline: Sequence[Call]) -> dict[str, Any]:
    times, baseline_times = _milliseconds(calls), _milliseconds(baseline)
    queries = _mean_by_key([asdict(call.queries) for call in calls])
    baseline_queries = _mean_by_key([asdict(call.queries) for call in baseline])
    stages = {
        stage: seconds * 1000
        for stage, seconds in _mean_by_key([call.stage_seconds for call in calls]).items()
    }
    return {
        **{f"p{rank}_ms": float(np.percentile(times, rank)) for rank in (50, 95, 99)},
        "mean_ms": float(times.mean()),
        "total_time_ratio": float(baseline_times.sum() / times.sum()),
        "p50_ratio": float(np.median(baseline_times) / np.median(times)),
        "mean_queries": queries,
        "queries_saved": 1 - sum(queries.values()) / sum(baseline_queries.values()),
        "mean_stage_ms": stages and {**stages, "host": float(times.mean()) - sum(stages.values())},
        "times_ms": times.round(1).tolist(),
        "scores": [call.score for call in calls],
    }


def _milliseconds(calls: Sequence[Call]) -> np.ndarray:
    return np.array([call.seconds * 1000 for call in calls])


def _mean_by_key(rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}
