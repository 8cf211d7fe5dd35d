"""An evaluation from end to end."""

import random
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from clozeguard.bundle import Bundle
from clozeguard.progress import report, with_progress
from clozeguard.runtime import Hardware
from clozeguard_bench.evaluation import sweeps
from clozeguard_bench.evaluation.cache import QueryCache
from clozeguard_bench.evaluation.detectors import Method, Observation
from clozeguard_bench.evaluation.lineup import Lineup
from clozeguard_bench.evaluation.measures import pair_measures
from clozeguard_bench.evaluation.models import Models
from clozeguard_bench.evaluation.scoring import (
    DetectorScores,
    mean_queries,
    pair_scores,
    score_texts,
)
from clozeguard_bench.evaluation.subject import R, Subject
from clozeguard_bench.evaluation.texts import SortedTexts, sort_texts
from clozeguard_export.measures import Pair
from clozeguard_export.results import result_header


@dataclass(frozen=True)
class Comparison:
    pairs: Mapping[str, Sequence[Pair]]
    clean: Sequence[str] = ()
    lineup: Lineup = field(default_factory=Lineup)
    most_k: int = 5
    timed_texts: int = 10
    typo_count: int | None = None
    left_out: dict[str, Counter[str]] = field(default_factory=dict)
    """What reading the files left out."""
    block: Sequence[str] = ()


@dataclass(frozen=True)
class Evaluation:
    result: dict[str, Any]
    texts: SortedTexts
    scored: dict[str, DetectorScores]
    repairs: Mapping[str, str | None] = field(default_factory=dict)
    """How the guard read each text."""


def run_evaluation(
    bundle: Bundle, plan: Comparison, hardware: Hardware, cache_file: Path
) -> Evaluation:
    plan.lineup.chosen(bundle)
    notes: list[str] = []
    with ExitStack() as owned:
        cache = owned.enter_context(closing(QueryCache(cache_file)))
        models = owned.enter_context(
            closing(Models(bundle, hardware, cache, plan.most_k, plan.block))
        )
        report(models.graphs.device.note)
        texts = sort_texts(models, plan.pairs, plan.clean, plan.typo_count, plan.left_out)
        methods = plan.lineup.load(models, texts, hardware, owned, notes)
        # The sweeps mask no word that a chosen detector does not.
        most_r = 1.0 if {"mlmd", "oracle"} & methods.keys() else R if "gradmlmd" in methods else 0
        if texts.originals_are_blocked:
            notes.append(
                "F1 and AUROC flatter: blocked originals score 0. Give more --clean texts."
            )
            most_r = 0
        observed, flips = _observe(models, methods, texts, most_r, plan.most_k)
        latencies = _time(models, methods, texts, plan.timed_texts)

    scored = {name: score_texts(methods[name], observed[name], texts) for name in methods}
    result = {
        **result_header(bundle),
        "precision": bundle.manifest.precision,
        "block": list(plan.block),
        "pairs": {name: len(pairs) for name, pairs in texts.pairs.items()},
        "clean_texts": len(texts.clean),
        "typos": len(texts.typos),
        "left_out": {name: dict(causes) for name, causes in texts.left_out.items() if causes},
        "notes": notes,
        "detectors": {
            name: {
                "queries": mean_queries([observed[name][text] for text in texts.ordinary]),
                "latency": latencies.get(name),
                **scored[name].measures(),
            }
            for name in methods
        },
        "sweeps": _sweeps(flips, texts, most_r, plan.most_k) if flips else None,
    }
    repairs = {text: each.repaired_text for text, each in observed.get("guard", {}).items()}
    return Evaluation(result, texts, scored, repairs)


def _observe(
    models: Models, methods: Mapping[str, Method], texts: SortedTexts, most_r: float, most_k: int
) -> tuple[dict[str, dict[str, Observation]], dict[str, sweeps.WordFlips]]:
    observed: dict[str, dict[str, Observation]] = {name: {} for name in methods}
    flips, distinct = {}, texts.distinct()
    paired = {text for pair in texts.contrasts(texts.every_pair) for text in pair}
    for text in with_progress(distinct, len(distinct), "Examining"):
        subject = Subject(models, text)
        # First, since it asks for the most, and large batches are faster.
        if most_r and text in paired:
            flips[text] = sweeps.word_flips(subject, most_r, most_k)
        for name, method in methods.items():
            observed[name][text] = _observation(method, subject, texts)
    return observed, flips


def _observation(method: Method, subject: Subject, texts: SortedTexts) -> Observation:
    if subject.text in texts.blocked:
        return Observation([], subject.labelled().detection.queries)
    return method.observe(subject)


def _time(
    models: Models, methods: Mapping[str, Method], texts: SortedTexts, count: int
) -> dict[str, dict[str, float]]:
    """With no cache, and interleaved. The first text is run once more, to warm up."""
    sample = random.Random(0).sample(texts.ordinary, min(count, len(texts.ordinary)))
    if not sample:
        return {}
    models.cache.is_off = True
    times: dict[str, list[float]] = {name: [] for name in methods}
    for text in with_progress([sample[0], *sample], len(sample) + 1, "Timing"):
        for name, method in methods.items():
            subject, started = Subject(models, text), time.perf_counter()
            _observation(method, subject, texts)
            times[name].append((time.perf_counter() - started) * 1000)
    return {
        name: {"texts": len(sample), "mean_ms": float(np.mean(ms[1:])), "most_ms": max(ms[1:])}
        for name, ms in times.items()
    }


def _sweeps(
    flips: Mapping[str, sweeps.WordFlips], texts: SortedTexts, most_r: float, most_k: int
) -> dict[str, Any]:
    contrasts = texts.contrasts(texts.every_pair)

    def measure(scores: dict[str, float]) -> dict[str, Any]:
        pairs = pair_scores(contrasts, lambda _, text: scores[text], texts.folds)
        measures = pair_measures(pairs, np.array([]))
        return {name: measures[name] for name in ("f1", "best_f1")}

    return sweeps.sweep(flips, contrasts, most_r, most_k, measure)
