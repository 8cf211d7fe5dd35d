"""Export, attack, fit, set the threshold, and check on held-out texts."""

from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from datetime import date
from typing import Any

from clozeguard import BundleError, Detector
from clozeguard.bundle import (
    Bundle,
    with_word_lists,
    write_record,
    write_whole,
    writing,
)
from clozeguard.calibrate import Calibrator
from clozeguard.engine import open_classifier
from clozeguard.load_options import LoadOptions
from clozeguard.method import PROFILES
from clozeguard.progress import report
from clozeguard_export.attacks import Attacks
from clozeguard_export.protect.advice import advice
from clozeguard_export.protect.bundling import export
from clozeguard_export.protect.checking import check
from clozeguard_export.protect.checkpoint import Checkpoint
from clozeguard_export.protect.clock import Clock
from clozeguard_export.protect.findings import figures_of
from clozeguard_export.protect.pacing import Pacer
from clozeguard_export.protect.page import render_report
from clozeguard_export.protect.recovery import recovery
from clozeguard_export.protect.rows import save_rows
from clozeguard_export.protect.task import Task
from clozeguard_export.results import result_header
from clozeguard_export.saving import REPORT, put_in_force, remember_function

FIGURES = "report.json"


def protect(task: Task, clock: Clock, volume: int | None) -> dict[str, Any]:
    """Return the report's figures."""

    def step(name: str) -> None:
        report(f"[{clock.spent:3.0f} s of {60 * clock.minutes:.0f}] {name}")

    with writing(task.folder.resolve(), ".protect"):
        checkpoint = Checkpoint(task, clock)
        if (bundle := _exported_earlier(task, checkpoint)) is None:
            step("Exporting")
            bundle = export(task, clock)
        checkpoint.begin(bundle.digest)
        bundle = with_word_lists(bundle, task.languages).with_function(task.function)
        with open_classifier(bundle, task.hardware, task.block) as classifier:
            attacks = Attacks(classifier, checkpoint.outcome, task.languages)
            if checkpoint.state.fitting is None:
                step(f"Calibrating on up to {len(task.traffic.calibrating)} texts")
                calibrator = Calibrator(bundle, PROFILES["guard"], task.hardware)
                fit, no_swaps = Pacer(task, calibrator, attacks, clock, checkpoint).calibrate()
                put_in_force(calibrator, fit, task.force)
                remember_function(bundle, fit)
                counts = {"texts": len(fit.evidence.clean), "attacks": len(fit.evidence.attacks)}
                checkpoint.state.fitting = {
                    **counts,
                    "set_aside": fit.evidence.set_aside,
                    "no_swaps": no_swaps,
                }
                checkpoint.save()
            for name in (REPORT, FIGURES):
                (task.folder / name).unlink(missing_ok=True)
            step("Checking on held-out texts")
            options = LoadOptions(task.folder, hardware=task.hardware, function=task.function)
            with Detector(options) as detector, _without_exact(bundle, options) as no_exact:
                attacks.vocabularies = detector._components.vocabularies
                checks = check(detector, no_exact, attacks, task.traffic, clock)
        figures = figures_of(checks, classifier.rule, task.rate, task.languages)
        is_worth_it, sentence = advice(figures, task.rate)
        result = {
            **result_header(bundle),
            "date": date.today().isoformat(),
            "worth_deploying": is_worth_it,
            "advice": sentence,
            "block": task.block,
            "target_false_alarm_rate": task.rate,
            "volume": volume,
            "fitting": checkpoint.state.fitting,
            **figures,
            "labelled_abuse": task.abusive and recovery(checks.ordinary, task.abusive, task.block),
            "training_rows": save_rows(task.folder, checks),
            "device": detector.device,
            "bundle_bytes": sum(bundle.path(name).stat().st_size for name in bundle.manifest.files),
            "minutes": {"allowed": clock.minutes, "taken": clock.spent / 60},
        }
        write_record(task.folder / FIGURES, result)
        write_whole(task.folder / REPORT, render_report(result, checks).encode())
        checkpoint.finish()
        step("Done")
    return result


def _without_exact(bundle: Bundle, options: LoadOptions) -> AbstractContextManager[Detector | None]:
    """Only where that would change anything."""
    return Detector(replace(options, exact=False)) if bundle.has_graph("rough") else nullcontext()


def _exported_earlier(task: Task, checkpoint: Checkpoint) -> Bundle | None:
    with suppress(BundleError):
        if (bundle := Bundle.open(task.folder)).digest == checkpoint.state.bundle:
            bundle.verify()
            return bundle
    return None
