"""What is stored: a bundle and its calibrations."""

from clozeguard.bundle.calibration import (
    Evidence,
    Fit,
    Parts,
    Scored,
    Settings,
    calibration_path,
    load_calibration,
    save_calibration,
)
from clozeguard.bundle.default import DEFAULT_MLM, DEFAULT_VICTIM, export_in_subprocess, open_bundle
from clozeguard.bundle.manifest import (
    LEXICON,
    MANIFEST,
    MLM_TOKENIZER,
    VICTIM_TOKENIZER,
    Bundle,
    Graphs,
    Role,
    Side,
    Source,
    VictimSpec,
)
from clozeguard.bundle.storage import file_digest, read_record, write_record, write_whole, writing
