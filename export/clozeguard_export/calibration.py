"""Fits a threshold on the user's texts. It needs only the engine, not PyTorch."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from clozeguard import Detection, InputError
from clozeguard_export import thresholds


@dataclass(frozen=True)
class Scores:
    clean: list[float]
    originals: list[float]
    attacks: list[float]
    left_out: Counter[str]
    """How many texts or pairs could not be used, by cause."""


@dataclass(frozen=True)
class Fit:
    threshold: float
    method: str
    figures: dict[str, float]


def collect_scores(
    detections: Mapping[str, Detection], clean: Sequence[str], pairs: Sequence[tuple[str, str]]
) -> Scores:
    scores = Scores([], [], [], Counter())
    for detection in (detections[text] for text in clean):
        if detection.score is None:
            scores.left_out[f"clean texts that are unchecked ({detection.reason})"] += 1
        else:
            scores.clean.append(detection.score)
    for original, attack in ((detections[first], detections[second]) for first, second in pairs):
        if original.score is None or attack.score is None:
            reason = original.reason if original.score is None else attack.reason
            scores.left_out[f"pairs with an unchecked text ({reason})"] += 1
        elif original.label == attack.label:
            scores.left_out["pairs whose attack does not change this classifier's label"] += 1
        else:
            scores.originals.append(original.score)
            scores.attacks.append(attack.score)
    return scores


def fit_threshold(scores: Scores, false_alarm_rate: float | None) -> Fit:
    """For a false-alarm rate on the clean texts if one is given, else for the best F1 on pairs."""
    figures: dict[str, float] = {}
    if false_alarm_rate is not None:
        method = "false_alarm_rate"
        threshold = thresholds.false_alarm_threshold(scores.clean, false_alarm_rate)
        figures["target_false_alarm_rate"] = false_alarm_rate
    elif not scores.attacks:
        raise InputError("No pair is usable: an attack must change this classifier's label.")
    else:
        method = "best_f1"
        threshold = thresholds.best_f1_threshold(scores.originals, scores.attacks)
    if scores.clean:
        figures["clean_texts"] = len(scores.clean)
        figures["clean_flagged"] = thresholds.share_flagged(scores.clean, threshold)
    if scores.attacks:
        figures["pairs"] = len(scores.attacks)
        figures["attacks_caught"] = thresholds.share_flagged(scores.attacks, threshold)
        figures["originals_flagged"] = thresholds.share_flagged(scores.originals, threshold)
        figures["f1"] = thresholds.f1_score(scores.originals, scores.attacks, threshold)
    return Fit(threshold, method, figures)
