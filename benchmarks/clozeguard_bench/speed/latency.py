"""Times several arms on the same texts, one text a call, in one interleaved run."""

import random
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np

from clozeguard import Queries
from clozeguard.bundle.manifest import Bundle
from clozeguard.models import Rule
from clozeguard_bench.speed.arms import CONFIDENCE, TORCH, Arm, Call, loader
from clozeguard_bench.speed.optimum_worker import OptimumWorker, running_optimum
from clozeguard_bench.speed.process import Process, running


def time_arms(
    bundles: Mapping[Arm, Path], texts: Iterable[str], threads: int | None, rule: Rule
) -> list[dict[str, Any]]:
    """Summarise each arm, with ratios against the first."""
    with ExitStack() as stack:
        workers: dict[Arm, Process | OptimumWorker] = {
            arm: stack.enter_context(running_optimum(arm.environment, bundle, threads))
            if arm.environment
            else stack.enter_context(running(loader(arm, bundle, threads)))
            for arm, bundle in bundles.items()
        }
        calls: dict[Arm, list[Call]] = {arm: [] for arm in workers}
        shuffler = random.Random(0)
        for text in texts:
            # A new order for each text, so that no arm always follows the same one.
            for arm in shuffler.sample(list(workers), len(workers)):
                calls[arm].append(_as_call(workers[arm].call(text)))
        alone = next((calls[arm] for arm in workers if arm.method == CONFIDENCE), None)
        exact = next((calls[arm] for arm in workers if _labels_in_fp32(arm, bundles[arm])), None)
        return [
            {
                "name": arm.name,
                **asdict(arm.settings),
                "start_up_s": worker.start_up_seconds,
                "peak_memory_mb": worker.peak_memory_bytes() / 1e6,
                "disk_mb": _disk_mb(arm, bundles[arm]),
                "decisions_unlike_fp32": exact and _differing(calls[arm], exact, rule),
                "passes": alone and passes(calls[arm], alone),
                **summarise(calls[arm], baseline=next(iter(calls.values()))),
            }
            for arm, worker in workers.items()
        ]


def _as_call(reply: Call | tuple[float, list[float]]) -> Call:
    """The stock classifier's process knows none of our types."""
    return reply if isinstance(reply, Call) else Call(reply[0], 0.0, Queries(1), {}, reply[1])


def _labels_in_fp32(arm: Arm, bundle: Path) -> bool:
    manifest = Bundle.open(bundle).manifest
    return arm.runtime == manifest.precision and arm.exact and not manifest.edge


def _differing(calls: Sequence[Call], exact: Sequence[Call], rule: Rule) -> int | None:
    if not all(call.logits for call in calls):
        return None
    pairs = (
        (np.array(one.logits), np.array(other.logits))
        for one, other in zip(exact, calls, strict=True)
    )
    return sum(starmap(rule.flips, pairs))


def _disk_mb(arm: Arm, bundle: Path) -> float | None:
    if arm.runtime == TORCH or arm.environment:
        return None
    return sum(path.stat().st_size for path in (arm.bundle or bundle).rglob("*")) / 1e6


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
