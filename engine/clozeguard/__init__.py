"""Detects word-level adversarial attacks on text classifiers."""

from clozeguard.detection import Detection, Keyword, Queries, Reason, Verdict
from clozeguard.detector import Detector
from clozeguard.errors import (
    BundleError,
    ClozeguardError,
    ExportError,
    InputError,
    MissingExtraError,
)

__all__ = [
    "BundleError",
    "ClozeguardError",
    "Detection",
    "Detector",
    "ExportError",
    "InputError",
    "Keyword",
    "MissingExtraError",
    "Queries",
    "Reason",
    "Verdict",
]
