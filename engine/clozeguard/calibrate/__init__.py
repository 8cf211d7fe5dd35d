"""The one calibrator, and the one way to count what it achieves. None of it needs PyTorch."""

from clozeguard.calibrate.calibrator import Calibrator
from clozeguard.calibrate.evidence import FEWEST_ATTACKED_TEXTS, Pair, decision, scored
from clozeguard.calibrate.families import Family, is_readable
from clozeguard.calibrate.folds import FOLDS, Example, ExampleKind, examine_by_fold, folds_of
from clozeguard.calibrate.measures import in_words, rate
