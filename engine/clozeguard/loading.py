"""How a bundle and its calibration become a kit for the method."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike

import msgspec
import numpy as np

from clozeguard.bundle import LEXICON, Bundle, Parts, Role, Settings, file_digest, open_bundle
from clozeguard.bundle.calibration import calibration_path
from clozeguard.bundle.guard_parts import Gate, GuardParts
from clozeguard.detection import Step
from clozeguard.errors import DeviceError, InputError
from clozeguard.method import DEFAULT_PROFILE, Kit, Stage, rankers, resolve_settings
from clozeguard.models import Lexicon, MaskedModel, Victim
from clozeguard.runtime.choice import check_runtime, open_device
from clozeguard.runtime.hardware import Hardware


@dataclass(frozen=True)
class LoadOptions:
    """The arguments of `Detector.load`, for a detector that is loaded later or elsewhere."""

    bundle: str | PathLike[str] | None = None
    profile: str = DEFAULT_PROFILE
    r: float | None = None
    k: int | None = None
    threshold: float | None = None
    watch_labels: list[str] | None = None
    hardware: Hardware = field(default_factory=Hardware)

    def __post_init__(self) -> None:
        """Refuse what cannot work, before a bundle is built or read."""
        resolve_settings(self.profile, self.r, self.k)
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"threshold must be from 0 to 1, not {self.threshold!r}.")
        # The GPU may be on another machine.
        check_runtime("cpu", self.hardware.threads)

    @property
    def settings(self) -> Settings:
        return resolve_settings(self.profile, self.r, self.k)

    def identity(self) -> dict[str, object]:
        """All that a verdict depends on."""
        bundle = open_bundle(self.bundle)
        calibration = calibration_path(bundle, self.settings)
        return {
            "bundle": bundle.digest,
            "settings": msgspec.to_builtins(self.settings),
            "calibration": file_digest(calibration) if calibration.exists() else None,
            "threshold": self.threshold,
            "watched labels": sorted(self.watch_labels or []),
        }


class Loaded:
    """A bundle's graphs on a device. The bundle must have been verified."""

    def __init__(
        self, bundle: Bundle, settings: Settings, hardware: Hardware, with_states: bool = False
    ) -> None:
        if hardware.cuda.capture and bundle.manifest.victim.route != "fused":
            raise DeviceError(
                "CUDA graphs can be captured only for a classifier that took the fused route. "
                "Load this bundle without capture."
            )
        role, ranker = _ranking(bundle, settings)
        role = "states" if with_states else role
        files = {bundle.graph(role), bundle.graph("victim"), bundle.graph("mlm")}
        self.graphs = open_device(hardware, bundle.manifest.precision, len(files))
        with ExitStack() as on_failure:
            on_failure.callback(self.graphs.close)
            masked_model = MaskedModel(bundle, self.graphs, settings.k, settings.context_tokens)
            self.victim = Victim(bundle, self.graphs, role)
            self.kit = Kit(self.victim, masked_model, ranker, settings)
            if settings.score == "guard":
                words = bundle.path(LEXICON).read_text(encoding="utf-8").split()
                self.kit = replace(self.kit, lexicon=Lexicon(words))
            on_failure.pop_all()

    def close(self) -> None:
        self.graphs.close()

    def stage_seconds(self) -> dict[str, float]:
        first, refills = self.victim.answer_graph, self.victim.refill_graph
        return {
            "rank": 0.0 if first is refills else first.seconds,
            "unmask": self.kit.masked_model.graph.seconds,
            "classify": refills.seconds,
        }


def has_gate(parts: Parts | None) -> bool:
    return isinstance(parts, GuardParts) and parts.gate is not None


def with_parts(kit: Kit, parts: Parts | None) -> Kit:
    if not isinstance(parts, GuardParts):
        return replace(kit, scorer=parts)
    heads = {Step.SPELLING: parts.spelling, Step.REFILLS: parts.refills}
    return replace(with_gate(kit, parts.gate), heads=heads)


def with_gate(kit: Kit, gate: Gate | None) -> Kit:
    if gate is None:
        return kit
    ranker = partial(rankers.by_probe, np.array(gate.probe), gate.probe_bias)
    return replace(kit, gate=gate, ranker=ranker)


def _ranking(bundle: Bundle, settings: Settings) -> tuple[Role, Stage]:
    """The graph that gives a text's label, and the ranker that it serves."""
    if not settings.ranks_words:
        return "label", rankers.every_word
    if bundle.has_graph("gradient"):
        return "gradient", rankers.by_gradient
    return "label", rankers.by_occlusion
