"""How well an int8 bundle and its fp32 twin detect."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from statistics import mean
from typing import Annotated, Any

from typer import Option

from clozeguard import Detection, Detector, InputError
from clozeguard.bundle import Bundle, load_calibration
from clozeguard.cli import warn
from clozeguard.models import rule_for
from clozeguard.paper import flip_score
from clozeguard.profiles import PAPER_PROFILES
from clozeguard.readers import read_pairs, read_texts
from clozeguard_bench.scripts import CleanOption, OutputOption, PairsArgument, save
from clozeguard_export import measures
from clozeguard_export.calibration.thresholds import best_f1_threshold, f1_score

_PROFILE = "gradmlmd"

Pairs = Sequence[tuple[str, str]]
Scores = Mapping[str, float]


def quality(
    int8: Annotated[Path, Option(help="A calibrated int8 bundle.")],
    fp32: Annotated[Path, Option(help="The same models in fp32.")],
    pairs: PairsArgument,
    clean: CleanOption,
    output: OutputOption,
) -> None:
    """Best-threshold F1 at both precisions, their agreement, and the calibrated int8 rates."""
    bundle = Bundle.open(int8)
    attacks = {path.stem: read_pairs(path) for path in pairs}
    every_pair = list(chain(*attacks.values()))
    texts = list(dict.fromkeys(chain(*every_pair)))
    clean_texts = read_texts(clean)

    # One thread a job gets more from each core than one job on all of them.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = {
            (precision, profile): pool.submit(_detect, folder, profile, texts)
            for profile in PAPER_PROFILES
            for precision, folder in (("fp32", fp32), ("int8", int8))
        }
        ordinary = pool.submit(_detect, int8, _PROFILE, clean_texts)
    fp32_scores, int8_scores = (
        scores_by_method({profile: jobs[precision, profile].result() for profile in PAPER_PROFILES})
        for precision in ("fp32", "int8")
    )
    result: dict[str, Any] = {
        "pairs": {name: len(rows) for name, rows in attacks.items()},
        "best_f1": {
            method: {
                name: compare_precisions(rows, fp32_scores[method], int8_scores[method])
                for name, rows in attacks.items()
            }
            for method in fp32_scores
        },
    }
    if calibration := load_calibration(bundle, PAPER_PROFILES[_PROFILE]):
        ours, exact = int8_scores[_PROFILE], fp32_scores[_PROFILE]
        found, clean_found = jobs["int8", _PROFILE].result(), ordinary.result().values()
        flagged, rule = measures.false_alarms(clean_found), rule_for(bundle.manifest.victim)
        doubts = measures.stricter_threshold(rule, clean_found, flagged["share"])
        attacked, threshold = [found[text] for _, text in every_pair], calibration.threshold
        result["calibrated"] = {
            "profile": _PROFILE,
            "threshold": threshold,
            "clean_file": clean.name,
            "clean_flagged": flagged,
            "attacks_caught": measures.caught(attacked),
            "caught_by_confidence_alone": measures.rate(map(doubts, attacked)),
            "verdict_agreement_with_fp32": _agreement(every_pair, exact, ours, threshold),
        }
    save(output, int8, result)


def scores_by_method(detections: Mapping[str, Mapping[str, Detection]]) -> dict[str, Scores]:
    """Each profile's scores, and two more that GradMLMD's evidence holds."""
    scores: dict[str, Scores] = {
        profile: {text: found.score or 0.0 for text, found in by_text.items()}
        for profile, by_text in detections.items()
    }
    evidence = detections["gradmlmd"].items()
    scores["gradmlmd-k1"] = {text: _score_with_one_refill(found) for text, found in evidence}
    scores["confidence"] = {text: 1 - (found.confidence or 0.0) for text, found in evidence}
    return scores


def _score_with_one_refill(found: Detection) -> float:
    flips = (keyword.refill_labels[0] != found.label for keyword in found.keywords)
    return flip_score(flips, found.word_count, k=1)


def compare_precisions(pairs: Pairs, fp32: Scores, int8: Scores) -> dict[str, float]:
    """The paper's protocol, which fits the threshold on the very texts that it reports."""
    figures, thresholds = {}, {}
    for precision, scores in (("fp32", fp32), ("int8", int8)):
        originals, attacks = ([scores[text] for text in side] for side in zip(*pairs, strict=True))
        thresholds[precision] = best_f1_threshold(originals, attacks)
        figures[precision] = f1_score(originals, attacks, thresholds[precision])
    return {**figures, "verdict_agreement": _agreement(pairs, fp32, int8, thresholds["fp32"])}


def _detect(bundle: Path, profile: str, texts: list[str]) -> dict[str, Detection]:
    detections = Detector.load(bundle, profile, "cpu", threads=1).detect_many(texts)
    if unscored := [found.reason for found in detections if found.score is None]:
        raise InputError(f"{len(unscored)} texts got no score. The first is {unscored[0]}.")
    warn(f"Scored {len(texts)} texts with {profile} on {bundle}")
    return dict(zip(texts, detections, strict=True))


def _agreement(pairs: Pairs, first: Scores, second: Scores, threshold: float) -> float:
    return mean((first[text] > threshold) == (second[text] > threshold) for text in chain(*pairs))
