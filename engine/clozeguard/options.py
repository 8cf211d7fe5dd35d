"""What to load, for a detector that is loaded later or elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from os import PathLike

import msgspec

from clozeguard.bundle import Bundle, Settings, calibration_path, file_digest
from clozeguard.bundle.default import open_bundle
from clozeguard.bundle.feedback import FEEDBACK
from clozeguard.errors import InputError
from clozeguard.moderation.policy import Policy
from clozeguard.moderation.probing import OnProbing
from clozeguard.profiles import DEFAULT_PROFILE, resolve_settings
from clozeguard.runtime import Function, Hardware
from clozeguard.runtime.choice import check_threads, device_for
from clozeguard.text.word_lists import ENGLISH


@dataclass(frozen=True)
class LoadOptions:
    """The arguments of `Detector.load`."""

    bundle: str | PathLike[str] | None = None
    profile: str = DEFAULT_PROFILE
    r: float | None = None
    k: int | None = None
    threshold: float | None = None
    watch_labels: list[str] | None = None
    hardware: Hardware = field(default_factory=Hardware)
    block: Sequence[str] | None = None
    """For scoring in another direction than the calibrated one."""
    exact: bool = True
    function: Function | None = None
    on_probing: str = OnProbing.OFF
    languages: Sequence[str] = (ENGLISH,)
    """For a function with no bundle. A bundle's calibration has its own."""
    policy: Policy = field(default_factory=Policy)
    shortcut: bool = True
    warms_up: bool = True
    """A caller that may have every answer cached need not pay for that."""

    def __post_init__(self) -> None:
        """Refuse what cannot work, before a bundle is built or read."""
        resolve_settings(self.profile, self.r, self.k)
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"threshold must be from 0 to 1, not {self.threshold!r}.")
        if self.on_probing not in list(OnProbing):
            raise InputError(f"on_probing is flag, refuse or off, not {self.on_probing!r}.")
        check_threads(self.hardware.threads)

    @property
    def settings(self) -> Settings:
        return resolve_settings(self.profile, self.r, self.k)

    def open(self) -> Bundle:
        return open_bundle(self.bundle, self.function)

    def identity(self) -> dict[str, object]:
        """All that a verdict depends on."""
        bundle = self.open()
        calibration = calibration_path(bundle, self.settings)
        feedback = bundle.folder / FEEDBACK
        return {
            "bundle": bundle.digest,
            "--function": self.function and self.function.name,
            "settings": msgspec.to_builtins(self.settings),
            "calibration": file_digest(calibration) if calibration.exists() else None,
            "threshold": self.threshold,
            "watched labels": sorted(self.watch_labels or []),
            # None, as in a scan that was begun before there was a choice.
            "choice of --exact": None if self.exact else "no",
            "choice of --shortcut": None if self.shortcut else "no",
            "feedback": file_digest(feedback) if feedback.exists() else None,
            "actions": dict(self.policy.actions) or None,
            "--review-above": self.policy.review_above,
            "device": device_for(self.hardware, bundle.manifest.precision),
            "version": version("clozeguard"),
        }
