"""Thresholds stored in a bundle, one for each setting of r and k."""

from pathlib import Path
from typing import Annotated

import msgspec

from clozeguard.bundle import Bundle, read_record, write_record
from clozeguard.profiles import PROFILES, Settings

FORMAT_VERSION = 1
FOLDER = "calibrations"


class Calibration(msgspec.Struct, frozen=True):
    format_version: int
    bundle_digest: str
    precision: str
    settings: Settings
    threshold: Annotated[float, msgspec.Meta(ge=0, le=1)]
    method: str
    figures: dict[str, float]
    """Counts and rates on the texts that set the threshold."""


def save_calibration(
    bundle: Bundle, settings: Settings, threshold: float, method: str, figures: dict[str, float]
) -> Path:
    path = calibration_path(bundle, settings)
    fitted_for = (bundle.digest, bundle.manifest.precision, settings)
    write_record(path, Calibration(FORMAT_VERSION, *fitted_for, threshold, method, figures))
    return path


def load_calibration(bundle: Bundle, settings: Settings) -> Calibration | None:
    """The calibration fitted for exactly these weights, this precision and these settings."""
    path = calibration_path(bundle, settings)
    if not path.exists():
        return None
    found = read_record(path, Calibration, FORMAT_VERSION, "Run 'clozeguard calibrate' again.")
    fitted_for = (found.bundle_digest, found.precision, found.settings)
    return found if fitted_for == (bundle.digest, bundle.manifest.precision, settings) else None


def calibration_path(bundle: Bundle, settings: Settings) -> Path:
    # Named by the weights too, so that a new export neither hides nor replaces an older fit.
    name = f"flips-r{settings.r}-k{settings.k}-{bundle.digest[:12]}.json"
    return bundle.folder / FOLDER / name


def calibrated_profiles(bundle: Bundle) -> list[str]:
    return [name for name, settings in PROFILES.items() if load_calibration(bundle, settings)]
