"""What a calibrated profile catches and whom it bothers: `python -m clozeguard_bench.catches`."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from statistics import mean
from typing import Annotated, Any

import typer

from clozeguard import Detection, Detector, InputError, Verdict
from clozeguard.bundle import Bundle, Evidence, load_calibration, write_record
from clozeguard.calibrate.disguises import CYRILLIC_TWINS
from clozeguard.calibrate.evidence import Pair, scores
from clozeguard.calibrate.thresholds import best_f1_threshold, f1_score
from clozeguard.cli import options
from clozeguard.cli.main import run
from clozeguard.method import DEFAULT_PROFILE, resolve_settings
from clozeguard.progress import with_progress
from clozeguard.readers.records import read_pairs, read_texts
from clozeguard_bench.results import rate, result_header
from clozeguard_export.fitting.typos import REPORT_SEED, add_typos

_DISGUISES: dict[str, Callable[[str], str]] = {
    "homoglyphs": lambda text: text.translate(CYRILLIC_TWINS),
    "spaced_out": lambda text: " ".join(text.replace(" ", "")),
    "invisible": lambda text: " ".join(map("\u3164".join, text.split())),
}
_DISGUISED_TEXTS = 100


class Judge:
    """Examines each text once, however often it is asked about."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._seen: dict[str, Detection] = {}

    def __call__(self, texts: Iterable[str]) -> list[Detection]:
        texts = list(texts)
        new = [text for text in dict.fromkeys(texts) if text not in self._seen]
        found = with_progress(self._detector.detect_stream(new), len(new), "Detecting")
        self._seen.update(zip(new, found, strict=True))
        detections = [self._seen[text] for text in texts]
        if unchecked := [each.reason for each in detections if each.reason]:
            raise InputError(f"{len(unchecked)} texts are unchecked. The first is {unchecked[0]}.")
        return detections

    def labels_that_differ(self) -> dict[str, Any]:
        """From the full-precision classifier's, among all the texts that it examined."""
        seen = with_progress(self._seen.items(), len(self._seen), "Classifying")
        return rate(found.label != self._detector.classify(text).label for text, found in seen)

    def changed(self, pairs: Sequence[Pair], label_too: bool) -> list[tuple[Detection, Detection]]:
        """The pairs whose label changed, or those whose text changed and label did not."""
        pairs = [(before, after) for before, after in pairs if before != after]
        sides = zip(self(first for first, _ in pairs), self(last for _, last in pairs), strict=True)
        return [pair for pair in sides if (pair[0].label != pair[1].label) == label_too]


def catches(
    pairs: Annotated[list[Path], typer.Argument(help="A JSONL file of pairs for each attack.")],
    bundle: Annotated[Path, typer.Option(help="A calibrated bundle.")],
    output: Annotated[Path, typer.Option("--output", "-o")],
    clean: Annotated[Path | None, typer.Option(help="Ordinary texts that fitted nothing.")] = None,
    far: Annotated[list[Path] | None, typer.Option(help="Pairs to report apart.")] = None,
    profile: options.ProfileOption = DEFAULT_PROFILE,
    threads: options.ThreadsOption = None,
    exact: Annotated[
        bool, typer.Option(help="Without it, also count the labels that differ.")
    ] = True,
    typos: Annotated[bool, typer.Option(help="Also misspell and disguise --clean.")] = True,
) -> None:
    """Attacks caught, false alarms and harmless typos flagged, at the calibrated threshold."""
    opened = Bundle.open(bundle)
    calibration = load_calibration(opened, resolve_settings(profile))
    if calibration is None:
        raise InputError(f"{bundle} is not calibrated for {profile}.")
    judge = Judge(Detector.load(bundle, profile, "cpu", threads=threads, exact=exact))
    result = {
        **result_header(opened),
        "profile": profile,
        "gate": calibration.fitted.has_gate,
        "threshold": calibration.threshold,
        "false_alarm_rate": calibration.false_alarm_rate,
        "attacks": _attacks(judge, pairs, calibration.evidence),
    }
    if far:
        result["far_attacks"] = _attacks(judge, far, calibration.evidence)
    if clean:
        result["ordinary"] = {"file": clean.name, **_ordinary(judge, read_texts(clean), typos)}
    if not exact:
        result["labels_that_differ"] = judge.labels_that_differ()
    write_record(output, result)


def _attacks(judge: Judge, paths: Sequence[Path], evidence: Evidence) -> dict[str, Any]:
    by_file = {path.stem: judge.changed(read_pairs(path), label_too=True) for path in paths}
    every = list(chain(*by_file.values()))
    figures = {
        "caught": _flagged(attack for _, attack in every),
        "caught_by_file": {
            name: _flagged(attack for _, attack in rows) for name, rows in by_file.items()
        },
        "original_label_right": rate(
            attack.original_label == original.label
            for original, attack in every
            if attack.verdict is Verdict.ADVERSARIAL
        ),
        "decided_by": Counter(str(attack.decided_by) for _, attack in every),
    }
    if not evidence.attacks:
        return figures
    # From the pairs that calibrated the bundle, never from these.
    threshold = best_f1_threshold(scores(evidence.originals), scores(evidence.attacks))
    f1 = {
        name: f1_score(_scores(rows, 0), _scores(rows, 1), threshold)
        for name, rows in by_file.items()
    }
    return {**figures, "f1": {"threshold": threshold, "mean": mean(f1.values()), "by_file": f1}}


def _ordinary(judge: Judge, texts: list[str], typos: bool) -> dict[str, Any]:
    def flagged_after(change: Callable[[str], str], some: list[str], label_too: bool) -> object:
        pairs = judge.changed([(text, change(text)) for text in some], label_too)
        return _flagged(changed for _, changed in pairs)

    as_written = {
        "flagged": _flagged(judge(texts)),
        "decided_by": Counter(str(found.decided_by) for found in judge(texts)),
    }
    if not typos:
        return as_written
    return {
        **as_written,
        "flagged_with_one_typo": flagged_after(
            lambda text: add_typos(text, 1, REPORT_SEED), texts, label_too=False
        ),
        "flagged_with_two_typos": flagged_after(
            lambda text: add_typos(text, 2, REPORT_SEED), texts[::3], label_too=False
        ),
        "disguises_caught": {
            name: flagged_after(disguise, texts[:_DISGUISED_TEXTS], label_too=True)
            for name, disguise in _DISGUISES.items()
        },
    }


def _flagged(detections: Iterable[Detection]) -> dict[str, Any]:
    return rate(found.verdict is Verdict.ADVERSARIAL for found in detections)


def _scores(pairs: Sequence[tuple[Detection, Detection]], side: int) -> list[float]:
    return [pair[side].score or 0.0 for pair in pairs]


if __name__ == "__main__":
    run({"catches": catches}, "python -m clozeguard_bench.catches")
