"""How well an int8 bundle and its fp32 twin detect: `python -m clozeguard_bench.quality`."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from statistics import mean
from typing import Annotated, Any

import typer

from clozeguard import Detection, Detector, InputError
from clozeguard.bundle import Bundle, load_calibration, write_record
from clozeguard.calibrate.thresholds import best_f1_threshold, f1_score, false_alarm_threshold
from clozeguard.cli.main import run
from clozeguard.cli.terminal import warn
from clozeguard.method import flip_score
from clozeguard.method.profiles import PAPER_PROFILES
from clozeguard.readers.records import read_pairs, read_texts
from clozeguard_bench.results import rate, result_header

_PROFILE = "gradmlmd"

Pairs = Sequence[tuple[str, str]]
Scores = Mapping[str, float]


def quality(
    int8: Annotated[Path, typer.Option(help="A calibrated int8 bundle.")],
    fp32: Annotated[Path, typer.Option(help="The same models in fp32.")],
    pairs: Annotated[list[Path], typer.Argument(help="A JSONL file of pairs for each attack.")],
    clean: Annotated[Path, typer.Option(help="Ordinary texts that set no threshold.")],
    output: Annotated[Path, typer.Option("--output", "-o")],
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
        **result_header(bundle),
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
        clean_scores = scores_by_method({_PROFILE: ordinary.result()})
        flagged = rate(score > calibration.threshold for score in clean_scores[_PROFILE].values())
        # Given our false-alarm rate on these very texts, which can only favour the baseline.
        doubt = false_alarm_threshold(
            list(clean_scores["confidence"].values()), max(flagged["share"], 1 / flagged["count"])
        )
        attacked = [attack for _, attack in every_pair]
        result["calibrated"] = {
            "profile": _PROFILE,
            "threshold": calibration.threshold,
            "clean_file": clean.name,
            "clean_flagged": flagged,
            "attacks_caught": rate(ours[text] > calibration.threshold for text in attacked),
            "caught_by_confidence_alone": rate(
                int8_scores["confidence"][text] > doubt for text in attacked
            ),
            "verdict_agreement_with_fp32": _agreement(
                every_pair, exact, ours, calibration.threshold
            ),
        }
    write_record(output, result)


def scores_by_method(detections: Mapping[str, Mapping[str, Detection]]) -> dict[str, Scores]:
    """Each profile's scores, and two more that GradMLMD's evidence holds."""
    scores: dict[str, Scores] = {
        profile: {text: found.score or 0.0 for text, found in by_text.items()}
        for profile, by_text in detections.items()
    }
    evidence = detections["gradmlmd"].items()
    scores["gradmlmd-k1"] = {
        text: flip_score(
            (keyword.refill_labels[0] != found.label for keyword in found.keywords),
            found.word_count,
            k=1,
        )
        for text, found in evidence
    }
    scores["confidence"] = {text: 1 - (found.confidence or 0.0) for text, found in evidence}
    return scores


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


if __name__ == "__main__":
    run({"quality": quality}, "python -m clozeguard_bench.quality")
