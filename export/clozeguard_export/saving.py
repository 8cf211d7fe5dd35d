"""Puts a new calibration in force, unless it is clearly worse than the one that it replaces."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path

from clozeguard.bundle import Bundle, Calibration, load_calibration, save_calibration, write_whole
from clozeguard.bundle.calibration import calibration_path
from clozeguard.bundle.feedback import write_rows
from clozeguard.bundle.history import keep_earlier
from clozeguard.calibrate import FEWEST_ATTACKED_TEXTS, Calibrator, thresholds
from clozeguard.engine import classifier_of
from clozeguard.errors import DamagedFileError, InputError
from clozeguard.models.answers import store_answers
from clozeguard.runtime import CpuDevice, GraphSet
from clozeguard_export.stock_calibrations import is_stock

REPORT, SET_ASIDE = "report.html", "set-aside.jsonl"

# As a share of the attacks, and of the texts that the present calibration rests on.
_CLEARLY_LESS, _TOO_FEW = 0.1, 1 / 3
_OUTDATED = '<p class="advice" id="outdated">'


def put_in_force(calibrator: Calibrator, fit: Calibration, force: bool) -> Path:
    bundle = calibrator.bundle
    if calibrator.set_aside:
        write_rows(bundle.folder / SET_ASIDE, calibrator.set_aside)
    with suppress(DamagedFileError):
        present = None if force else load_calibration(bundle, fit.settings)
        if present and (doubt := next(_doubts(present, fit), None)):
            raise InputError(f"{doubt} Nothing was changed. Pass --force to use it anyway.")
    keep_earlier(calibration_path(bundle, fit.settings))
    path = save_calibration(bundle, fit)
    if fit.settings.score == "guard":
        _mark_report_outdated(bundle)
    return path


def remember_function(bundle: Bundle, fit: Calibration) -> None:
    """So that a change in it shows. A bundle with a model of its own can always ask that."""
    if bundle.function:
        words = fit.words.triggers if fit.words else []
        store_answers(bundle, classifier_of(bundle, GraphSet(CpuDevice())), words)


def _mark_report_outdated(bundle: Bundle) -> None:
    path = bundle.folder / REPORT
    if path.is_file() and _OUTDATED not in (page := path.read_text(encoding="utf-8")):
        note = f"{_OUTDATED}Out of date: this guard was calibrated again on {date.today()}.</p>"
        write_whole(path, page.replace("<body>", f"<body>{note}", 1).encode())


def _doubts(present: Calibration, new: Calibration) -> Iterator[str]:
    """Only where the new one has the same job. The shipped one is there to be replaced."""
    is_same_job = (present.block, present.languages) == (new.block, new.languages)
    rate, earlier_rate = (each.figures.get("target_false_alarm_rate") for each in (new, present))
    if not (is_same_job and rate and earlier_rate) or is_stock(present):
        return
    count, before = (thresholds.distinct_passing(each.evidence.clean) for each in (new, present))
    if count < min(_TOO_FEW * before, thresholds.comfortable_count(rate)):
        yield f"The new threshold would rest on {count} texts, and the present one has {before}."
    # The same attacks under both thresholds, which holds only where they would score alike.
    attacks = present.evidence.attacks
    is_alike = present.repair_score == new.repair_score and (
        new.block or (present.swap_search, present.classifier) == (new.swap_search, new.classifier)
    )
    if is_alike and rate >= earlier_rate and len(attacks) >= FEWEST_ATTACKED_TEXTS:
        now, then = (
            sum(row.score > each.threshold for row in attacks) / len(attacks)
            for each in (new, present)
        )
        if now < then - _CLEARLY_LESS:
            yield (
                f"The new threshold, {new.threshold:.2f}, would catch {now:.0%} of the stored "
                f"attacks, and the present one catches {then:.0%}. The texts may hold evasions."
            )
