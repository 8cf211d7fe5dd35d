"""The arguments of `Detector.load` as a value, for a detector that is loaded later or elsewhere."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import msgspec

from clozeguard.bundle import Bundle, file_digest
from clozeguard.calibration import calibration_path
from clozeguard.default_bundle import open_bundle
from clozeguard.detector import Detector
from clozeguard.profiles import resolve_settings
from clozeguard.runtime.choice import check_runtime
from clozeguard.runtime.cuda.options import CudaOptions


@dataclass(frozen=True)
class Blueprint:
    bundle: Path | None
    profile: str
    device: str
    r: float | None
    k: int | None
    threads: int | None
    threshold: float | None
    watch_labels: list[str] | None
    cuda: CudaOptions

    def load(self) -> Detector:
        return Detector.load(**vars(self))

    def open_bundle(self) -> Bundle:
        resolve_settings(self.profile, self.r, self.k)
        check_runtime("cpu", self.threads)
        return open_bundle(self.bundle)

    def anchored(self) -> Self:
        """With the bundle's whole path, for a process in another folder."""
        return replace(self, bundle=self.open_bundle().folder.resolve())

    def identity(self) -> dict[str, object]:
        """All that a verdict depends on."""
        bundle, settings = self.open_bundle(), resolve_settings(self.profile, self.r, self.k)
        calibration = calibration_path(bundle, settings)
        return {
            "bundle": bundle.digest,
            "settings": msgspec.to_builtins(settings),
            "calibration": file_digest(calibration) if calibration.exists() else None,
            "threshold": self.threshold,
            "watched labels": sorted(self.watch_labels or []),
        }
