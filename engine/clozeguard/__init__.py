"""Catches text that was disguised, or had words swapped, to get past a classifier."""

from clozeguard.detection import (
    Action,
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
    ModelError,
)
from clozeguard.moderation.probing import ProbingWatch
from clozeguard.runtime.endpoint import Endpoint
from clozeguard.runtime.hardware import CudaOptions

__all__ = [
    "Action",
    "BundleError",
    "Classification",
    "ClozeguardError",
    "CudaOptions",
    "Detection",
    "Detector",
    "DeviceError",
    "Endpoint",
    "ExportError",
    "InputError",
    "Keyword",
    "MissingExtraError",
    "ModelError",
    "ProbingWatch",
    "Queries",
    "Ranking",
    "Reason",
    "Step",
    "Verdict",
]
