"""Export, attack, fit, set the threshold, and check on held-out texts."""

from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from datetime import date
from typing import Any

from clozeguard import BundleError, Detector
from clozeguard.bundle import Bundle, write_record, write_whole
from clozeguard.bundle.migrate import FIGURES
from clozeguard.bundle.private import REPORT, make_private_folder
from clozeguard.bundle.storage import writing
from clozeguard.bundle.word_list import with_word_lists
from clozeguard.loading import open_classifier
from clozeguard.models.answers import answers_to_keep
from clozeguard.options import LoadOptions
from clozeguard.profiles import PROFILES
from clozeguard.progress import report
from clozeguard_export.attacks import Attacks
from clozeguard_export.calibration.calibrator import Calibrator
from clozeguard_export.calibration.saving import put_in_force
from clozeguard_export.protect.advice import advice
from clozeguard_export.protect.bundling import export, is_as_published
from clozeguard_export.protect.checking import check
from clozeguard_export.protect.checkpoint import Checkpoint
from clozeguard_export.protect.clock import Clock
from clozeguard_export.protect.draft import Draft
from clozeguard_export.protect.findings import figures_of
from clozeguard_export.protect.pacing import Pacer
from clozeguard_export.protect.page import render_report
from clozeguard_export.protect.recovery import recovery
from clozeguard_export.protect.rows import save_rows
from clozeguard_export.protect.task import Task
from clozeguard_export.results import result_header


def protect(task: Task, clock: Clock, volume: int | None) -> dict[str, Any]:
    """Return the report's figures."""

    def step(name: str) -> None:
        report(f"[{clock.spent:3.0f} s of {60 * clock.minutes:.0f}] {name}")

    with writing(task.folder.resolve(), ".protect"):
        draft, checkpoint = Draft(task.folder), Checkpoint(task, clock)
        if (bundle := _exported_earlier(draft, checkpoint)) is None:
            step("Exporting")
            bundle, checkpoint.state.int8_differs = export(task, draft.folder, clock)
        bundle = with_word_lists(bundle, task.languages).with_function(task.function)
        with open_classifier(bundle, task.hardware, task.block) as classifier:
            checkpoint.begin(bundle.digest, answers_to_keep(classifier) if task.function else None)
            attacks = Attacks(
                classifier,
                checkpoint.outcome,
                task.languages,
                tries_synonyms=bundle.has_graph("mlm"),
            )
            if checkpoint.state.fitting is None:
                draft.catch_up()
                step(f"Calibrating on up to {len(task.traffic.calibrating)} texts")
                calibrator = Calibrator(bundle, PROFILES["guard"], task.hardware)
                fit, no_swaps = Pacer(task, calibrator, attacks, clock, checkpoint).calibrate()
                put_in_force(calibrator, fit, task.force)
                counts = {"texts": len(fit.evidence.clean), "attacks": len(fit.evidence.attacks)}
                checkpoint.state.fitting = {
                    **counts,
                    "set_aside": fit.evidence.set_aside,
                    "no_swaps": no_swaps,
                    "no_shortcut": calibrator.no_shortcut,
                }
                checkpoint.save()
            step("Checking on held-out texts")
            options = LoadOptions(draft.folder, hardware=task.hardware, function=task.function)
            with Detector(options) as detector, _without_exact(bundle, options) as no_exact:
                attacks.vocabularies = detector._components.vocabularies
                checks = check(detector, no_exact, attacks, task.traffic, clock, task.is_abuse)
        figures = figures_of(checks, classifier.rule, task.rate, task.languages)
        figures["labelled_abuse"] = task.is_abuse and recovery(
            checks.ordinary, task.is_abuse, task.block
        )
        private = make_private_folder(draft.folder)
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
            "int8_differs": checkpoint.state.int8_differs,
            "training_rows": save_rows(private, checks),
            "device": detector.device,
            "bundle_bytes": sum(bundle.path(name).stat().st_size for name in bundle.manifest.files),
            "minutes": {"allowed": clock.minutes, "taken": clock.spent / 60},
        }
        write_record(draft.folder / FIGURES, result)
        write_whole(private / REPORT, render_report(result, checks).encode())
        draft.install()
        checkpoint.finish()
        draft.discard()
        step("Done")
    return result


def _without_exact(bundle: Bundle, options: LoadOptions) -> AbstractContextManager[Detector | None]:
    """Only where that would change anything."""
    return Detector(replace(options, exact=False)) if bundle.has_graph("rough") else nullcontext()


def _exported_earlier(draft: Draft, checkpoint: Checkpoint) -> Bundle | None:
    with suppress(BundleError):
        if (bundle := Bundle.open(draft.folder)).digest == checkpoint.state.bundle:
            bundle.verify()
            return bundle if is_as_published(bundle) else None
    return None
