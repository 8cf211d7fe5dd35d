"""What `/metrics` reports."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from clozeguard.detection import UNCLEAR, Action, Detection, Verdict

_RECENT_TEXTS = 1000
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_COUNTS = [2**power for power in range(14)]
_TEI_DURATIONS = {
    "duration": ("queue", "work"),
    "tokenization_duration": ("tokenize",),
    "queue_duration": ("queue",),
    "inference_duration": ("work",),
}


class TeiMetrics:
    """By text-embeddings-inference's names. Its counters lack `_total`, so here they are gauges."""

    def __init__(self, registry: CollectorRegistry) -> None:
        gauge, histogram = partial(Gauge, registry=registry), partial(Histogram, registry=registry)
        self.requests = gauge("te_request_count", "Valid requests for predictions.", ["method"])
        self.failures = gauge("te_request_failure", "Refused requests.", ["err"])
        self.queue_size = gauge("te_queue_size", "Texts waiting or being examined.")
        self.batch_rows = histogram("te_batch_next_size", "Rows of a batch.", buckets=_COUNTS)
        self.batch_tokens = histogram("te_batch_next_tokens", "Tokens of a batch.", buckets=_COUNTS)
        self._successes = gauge("te_request_success", "Requests that were answered.", ["method"])
        self._lengths = histogram("te_request_input_length", "An input's tokens.", buckets=_COUNTS)
        self._seconds = {
            stages: histogram(f"te_request_{name}", "A request's seconds.", buckets=_SECONDS)
            for name, stages in _TEI_DURATIONS.items()
        }

    def count(self, method: str, lengths: Iterable[int], seconds: Mapping[str, float]) -> None:
        self._successes.labels(method).inc()
        for tokens in lengths:
            self._lengths.observe(tokens)
        for stages, histogram in self._seconds.items():
            histogram.observe(sum(seconds.get(stage, 0) for stage in stages))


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
        self.probing = Counter(
            "clozeguard_probing", "Texts with many recent near-copies.", registry=registry
        )
        self.tei = TeiMetrics(registry)
        self._queue_depth = Gauge(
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
        self._actions = Counter(
            "clozeguard_actions", "Texts by action.", ["action"], registry=registry
        )
        self._second_tries = Counter(
            "clozeguard_second_tries", "Respellings of a sender's stopped post.", registry=registry
        )
        self._languages = Counter(
            "clozeguard_languages",
            "Texts by language, by whether the guard reads that, and by verdict.",
            ["language", "read", "verdict"],
            registry=registry,
        )
        self._unread_share = Gauge(
            "clozeguard_unread_language_share",
            f"The share of the last {_RECENT_TEXTS} texts in languages that the guard cannot read.",
            registry=registry,
        )
        self._queries = Counter(
            "clozeguard_queries", "Rows sent to each model.", ["model"], registry=registry
        )
        self._recent_flags: deque[bool] = deque(maxlen=_RECENT_TEXTS)
        self._recent_unread: deque[bool] = deque(maxlen=_RECENT_TEXTS)
        for gauge in (self.calibrated_flag_rate, self._flag_rate, self._unread_share):
            gauge.set(math.nan)
        # A series that starts at its first event hides that event from rate().
        for verdict in (Verdict.CLEAN, Verdict.ADVERSARIAL):
            self._verdicts.labels(verdict.value, "")
        for action in Action:
            self._actions.labels(action.value)

    def watch_queue(self, depth: Callable[[], int]) -> None:
        for gauge in (self._queue_depth, self.tei.queue_size):
            gauge.set_function(depth)

    def count_batch(self, rows: int, tokens: int) -> None:
        self.tei.batch_rows.observe(rows)
        self.tei.batch_tokens.observe(tokens)

    def count(self, detections: Iterable[Detection], seconds: Mapping[str, float]) -> None:
        for stage, own in seconds.items():
            self.stage_seconds.labels(stage).observe(own)
        for found in detections:
            self._verdicts.labels(found.verdict.value, found.reason or "").inc()
            self._actions.labels(found.action.value).inc()
            self._second_tries.inc(found.second_try)
            for model, rows in asdict(found.queries).items():
                self._queries.labels(model).inc(rows)
            if found.verdict is not Verdict.UNCHECKED:
                self._recent_flags.append(found.verdict is Verdict.ADVERSARIAL)
            if found.word_count:
                is_read = str(not found.unread_language).lower()
                self._languages.labels(found.language or UNCLEAR, is_read, found.verdict).inc()
                self._recent_unread.append(found.unread_language)
        if self._recent_unread:
            self._unread_share.set(sum(self._recent_unread) / len(self._recent_unread))
        if self._recent_flags:
            self._flag_rate.set(sum(self._recent_flags) / len(self._recent_flags))
