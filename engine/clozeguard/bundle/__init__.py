"""What is stored: a bundle and its calibrations."""

from clozeguard.bundle.calibration import Evidence, Fit, Fitted, Parts, Settings, load_calibration
from clozeguard.bundle.default import DEFAULT_MLM, DEFAULT_VICTIM, export_in_subprocess, open_bundle
from clozeguard.bundle.manifest import LEXICON, MANIFEST, Bundle, Role, Side, Source, VictimSpec
from clozeguard.bundle.storage import file_digest, read_record, write_record, write_whole, writing
