"""What is stored: a bundle, its calibrations and its feedback."""

from clozeguard.bundle.calibration import (
    Calibration,
    Evidence,
    Scored,
    Settings,
    calibration_path,
    load_calibration,
    save_calibration,
)
from clozeguard.bundle.manifest import MANIFEST, Bundle
from clozeguard.bundle.parameters import Parameters
from clozeguard.bundle.storage import file_digest, read_record, write_record, write_whole
