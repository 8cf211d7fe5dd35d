"""What `/metrics` reports."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import asdict

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from clozeguard.detection import Detection, Verdict

_RECENT_TEXTS = 1000
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.responses = Counter(
            "clozeguard_responses", "Replies to POST requests.", ["status"], registry=registry
        )
        self.stage_seconds = Histogram(
            "clozeguard_stage_seconds",
            "A request's time in the queue, in each model that it reached, and at work in all.",
            ["stage"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.queue_depth = Gauge(
            "clozeguard_queue_depth", "Texts waiting or being examined.", registry=registry
        )
        self.calibrated_flag_rate = Gauge(
            "clozeguard_calibrated_flag_rate",
            "The share of ordinary texts that the threshold was set to flag.",
            registry=registry,
        )
        self._flag_rate = Gauge(
            "clozeguard_flag_rate",
            f"The share flagged of the last {_RECENT_TEXTS} texts that were examined.",
            registry=registry,
        )
        self._verdicts = Counter(
            "clozeguard_verdicts", "Texts by verdict.", ["verdict", "reason"], registry=registry
        )
        self._queries = Counter(
            "clozeguard_queries", "Rows sent to each model.", ["model"], registry=registry
        )
        self._recent_flags: deque[bool] = deque(maxlen=_RECENT_TEXTS)
        self.calibrated_flag_rate.set(math.nan)
        self._flag_rate.set(math.nan)
        # A series that starts at its first event hides that event from rate().
        for verdict in (Verdict.CLEAN, Verdict.ADVERSARIAL):
            self._verdicts.labels(verdict.value, "")

    def count(self, detections: Iterable[Detection]) -> None:
        for found in detections:
            self._verdicts.labels(found.verdict.value, found.reason or "").inc()
            for model, rows in asdict(found.queries).items():
                self._queries.labels(model).inc(rows)
            if found.verdict is not Verdict.UNCHECKED:
                self._recent_flags.append(found.verdict is Verdict.ADVERSARIAL)
        if self._recent_flags:
            self._flag_rate.set(sum(self._recent_flags) / len(self._recent_flags))
