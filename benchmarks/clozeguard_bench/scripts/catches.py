"""What a calibrated profile catches and whom it bothers."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import mean
from typing import Annotated, Any

from typer import Option

from clozeguard import Detection, Detector, InputError
from clozeguard.bundle import Bundle, Evidence, load_calibration
from clozeguard.cli import options
from clozeguard.profiles import DEFAULT_PROFILE, resolve_settings
from clozeguard.readers import read_pairs, read_texts
from clozeguard_bench.scripts import BundleOption, Judge, OutputOption, PairsArgument, save
from clozeguard_export.attacks.edits import DRESSINGS, REPORT_SEED, WHOLE_TEXT_DISGUISES, add_typos
from clozeguard_export.calibration.evidence import scores
from clozeguard_export.calibration.thresholds import best_f1_threshold, f1_score
from clozeguard_export.measures import (
    caught,
    counted_score,
    false_alarms,
    is_caught,
    rate,
)

_DISGUISED_TEXTS = 100


def catches(
    pairs: PairsArgument,
    bundle: BundleOption,
    output: OutputOption,
    clean: Annotated[Path | None, Option(help="Ordinary texts that fitted nothing.")] = None,
    far: Annotated[list[Path] | None, Option(help="Pairs to report apart.")] = None,
    profile: options.ProfileOption = DEFAULT_PROFILE,
    threads: options.ThreadsOption = None,
    exact: Annotated[bool, Option(help="Without it, count the results that differ.")] = True,
    dressed: Annotated[bool, Option(help="Also add what the classifier ignores.")] = False,
    typos: Annotated[bool, Option(help="Also misspell and disguise --clean.")] = True,
) -> None:
    """Attacks caught, false alarms and harmless typos flagged, at the calibrated threshold."""
    opened = Bundle.open(bundle)
    calibration = load_calibration(opened, resolve_settings(profile))
    if calibration is None:
        raise InputError(f"{bundle} is not calibrated for {profile}.")
    judge = Judge(Detector.load(bundle, profile, "cpu", threads=threads, exact=exact))
    result = {
        "profile": profile,
        "gate": calibration.has_probe,
        "threshold": calibration.threshold,
        "false_alarm_rate": calibration.false_alarm_rate,
        "attacks": _attacks(judge, pairs, calibration.evidence),
    }
    if dressed:
        attacks = [attack for path in pairs for _, attack in judge.successful(read_pairs(path))]
        result["dressed"] = {
            name: caught(judge(map(each, attacks))) for name, each in DRESSINGS.items()
        }
    if far:
        result["far_attacks"] = _attacks(judge, far, calibration.evidence)
    if clean:
        result["ordinary"] = {"file": clean.name, **_ordinary(judge, read_texts(clean), typos)}
    if not exact:
        differ = (own.label != judge.classify(text).label for text, own in judge.seen.items())
        result["labels_that_differ"] = rate(differ)
        in_full = Judge(Detector.load(bundle, profile, "cpu", threads=threads))(judge.seen)
        both = zip(judge.seen.values(), in_full, strict=True)
        result["verdicts_that_differ"] = rate(own.verdict != other.verdict for own, other in both)
    save(output, bundle, result)


def _attacks(judge: Judge, paths: Sequence[Path], evidence: Evidence) -> dict[str, Any]:
    pairs = {path.stem: judge.successful(read_pairs(path)) for path in paths}
    by_file = {name: judge(attack for _, attack in own) for name, own in pairs.items()}
    every = list(chain(*by_file.values()))
    labels = (judge.classify(original).label for original, _ in chain(*pairs.values()))
    told = zip(every, labels, strict=True)
    figures = {
        "caught": caught(every),
        "caught_by_file": {name: caught(own) for name, own in by_file.items()},
        "original_label_right": rate(
            own.original_label == was for own, was in told if is_caught(own)
        ),
        "decided_by": Counter(str(attack.decided_by) for attack in every),
    }
    if not evidence.originals:
        return figures
    # From the pairs that calibrated the bundle, never from these.
    threshold, f1 = best_f1_threshold(scores(evidence.originals), scores(evidence.attacks)), {}
    for name, own in pairs.items():
        originals = [counted_score(each.score, False) for each in judge(text for text, _ in own)]
        attacks = [counted_score(each.score, True) for each in by_file[name]]
        f1[name] = f1_score(originals, attacks, threshold)
    return {**figures, "f1": {"threshold": threshold, "mean": mean(f1.values()), "by_file": f1}}


def _ordinary(judge: Judge, texts: list[str], typos: bool) -> dict[str, Any]:
    def after(change: Callable[[str], str], some: list[str], evading: bool) -> list[Detection]:
        pairs = ((text, change(text)) for text in some)
        return judge(new for old, new in pairs if old != new and judge.evades(old, new) == evading)

    found = judge(texts)
    figures = {
        "flagged": false_alarms(found),
        "decided_by": Counter(str(own.decided_by) for own in found),
    }
    if typos:
        for name, count, some in (("one_typo", 1, texts), ("two_typos", 2, texts[::3])):
            mistype = partial(add_typos, count=count, seed=REPORT_SEED)
            figures[f"flagged_with_{name}"] = false_alarms(after(mistype, some, evading=False))
        figures["disguises_caught"] = {
            name: caught(after(disguise, texts[:_DISGUISED_TEXTS], evading=True))
            for name, disguise in WHOLE_TEXT_DISGUISES.items()
        }
    return figures
