"""What triage loses, against running every check on every text."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from clozeguard import Detector
from clozeguard.bundle.manifest import Bundle
from clozeguard.cli import options
from clozeguard.guard.driver import examine_texts
from clozeguard.readers import read_pairs, read_texts
from clozeguard_bench import scripts
from clozeguard_export.measures import is_caught


def triage(
    pairs: scripts.PairsArgument,
    bundle: scripts.BundleOption,
    clean: Annotated[Path, Option(help="Ordinary texts.")],
    output: scripts.OutputOption,
    threads: options.ThreadsOption = None,
    language: scripts.WrapOption = None,
) -> None:
    """Count the alarms on attacks and on ordinary texts, with triage and without it."""
    detector = Detector.load(bundle, device="cpu", threads=threads)
    if language:
        detector = scripts.wrapped(detector, Bundle.open(bundle).manifest.victim, language)
    judge = scripts.Judge(detector)
    attacks = [attack for path in pairs for _, attack in judge.successful(read_pairs(path))]
    sets = {"attacks": attacks, "ordinary": read_texts(clean)}
    result = {name: with_and_without_triage(judge.detector, own) for name, own in sets.items()}
    scripts.save(output, bundle, result)


def with_and_without_triage(detector: Detector, texts: Sequence[str]) -> dict[str, Any]:
    def alarms(triages: bool) -> set[int]:
        cases = examine_texts(texts, replace(detector._components, triages=triages))
        return {at for at, case in enumerate(cases) if is_caught(case.detection)}

    quick, full = alarms(triages=True), alarms(triages=False)
    return {
        "texts": len(texts),
        "alarms_without_triage": len(full),
        "lost": len(full - quick),
        "gained": len(quick - full),
    }
