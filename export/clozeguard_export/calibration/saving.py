"""Puts a new calibration in force, unless it is clearly worse than the one that it replaces."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path

from msgspec.structs import replace

from clozeguard.bundle import Bundle, Calibration, load_calibration, save_calibration, write_whole
from clozeguard.bundle.calibration import FOLDER, calibration_path, keep_earlier, read_calibration
from clozeguard.bundle.migrate import changing
from clozeguard.bundle.private import (
    REPORT,
    SET_ASIDE,
    TRAFFIC,
    Correction,
    private_folder,
    write_rows,
)
from clozeguard.errors import BundleError, DamagedFileError, InputError
from clozeguard.models import Wrapped
from clozeguard.models.answers import answers_to_keep
from clozeguard.profiles import PROFILES
from clozeguard_export.calibration import thresholds
from clozeguard_export.calibration.calibrator import Calibrator
from clozeguard_export.calibration.evidence import FEWEST_ATTACKED_TEXTS
from clozeguard_export.stock import is_stock

# As a share of the attacks, and of the texts that the present calibration rests on.
_CLEARLY_LESS, _TOO_FEW = 0.1, 1 / 3
_OUTDATED = '<p class="advice" id="outdated">'


def put_in_force(calibrator: Calibrator, fit: Calibration, force: bool) -> Path:
    bundle, victim = calibrator.bundle, calibrator.bundle.manifest.victim
    with suppress(DamagedFileError):
        present = None if force else load_calibration(bundle, fit.settings)
        if present and (doubt := next(_doubts(present, fit), None)):
            raise InputError(f"{doubt} Nothing was changed. Pass --force to use it anyway.")
    if bundle.function:
        words = fit.words.triggers if fit.words else []
        fit = replace(fit, answers=answers_to_keep(Wrapped(bundle.function, victim), words))
    with changing(bundle.folder):
        keep_earlier(calibration_path(bundle, fit.settings))
        path = save_calibration(bundle, fit)
        if fit.settings.score == "guard":
            _keep_texts(calibrator, private_folder(bundle.folder))
            _mark_report_outdated(private_folder(bundle.folder) / REPORT)
    return path


def earlier_guard(folder: Path) -> Calibration | None:
    """What its user last asked of a folder's guard, even if that was for another model."""
    with suppress(BundleError):
        present = load_calibration(Bundle.open(folder), PROFILES["guard"])
        if present and not is_stock(present):
            return present
    for path in sorted((folder / FOLDER).glob("guard-*.json"), key=lambda e: -e.stat().st_mtime):
        with suppress(BundleError):
            if not is_stock(found := read_calibration(path)):
                return found
    return None


def _keep_texts(calibrator: Calibrator, folder: Path) -> None:
    if calibrator.kept_traffic:
        write_rows(folder / SET_ASIDE, calibrator.set_aside)
        write_rows(
            folder / TRAFFIC, (Correction(text, "allow") for text in calibrator.kept_traffic)
        )


def _mark_report_outdated(path: Path) -> None:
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
    if present.swap_search and not (new.swap_search or new.block):
        yield "The new guard would not look for swapped words, and the present one does."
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
