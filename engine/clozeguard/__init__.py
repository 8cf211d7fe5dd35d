"""Detects word-level adversarial attacks on text classifiers."""

from clozeguard.detection import (
    Classification,
    Detection,
    Keyword,
    Queries,
    Ranking,
    Reason,
    Step,
    Verdict,
)
from clozeguard.detector import Detector
from clozeguard.errors import (
    BundleError,
    ClozeguardError,
    DeviceError,
    ExportError,
    InputError,
    MissingExtraError,
)
from clozeguard.runtime.cuda.options import CudaOptions

__all__ = [
    "BundleError",
    "Classification",
    "ClozeguardError",
    "CudaOptions",
    "Detection",
    "Detector",
    "DeviceError",
    "ExportError",
    "InputError",
    "Keyword",
    "MissingExtraError",
    "Queries",
    "Ranking",
    "Reason",
    "Step",
    "Verdict",
]
