"""Thresholds and fitted parts stored in a bundle, one file for each profile, r and k."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec

from clozeguard.bundle.guard_parts import GuardParts
from clozeguard.bundle.inquiry import WORD_TRAITS, Inquiry
from clozeguard.bundle.manifest import Bundle
from clozeguard.bundle.margin_classifier import MarginClassifier
from clozeguard.bundle.storage import read_record, write_record
from clozeguard.errors import DamagedFileError

FORMAT_VERSION = 2
"""It adds `block`, `words`, `inquiry` and `levels`, which an older reader must not pass over."""
FOLDER = "calibrations"

_CALIBRATE_AGAIN = "Run 'clozeguard calibrate' again."

Parts = Inquiry | GuardParts | MarginClassifier


@dataclass(frozen=True)
class Settings:
    """A calibration is found by these, so a released profile's must never change."""

    r: float
    """The share of words that are masked."""
    k: int
    """Refills for each mask."""
    score: Literal["flips", "guard"] = "flips"
    """Names the list of stages."""
    fewest_words: int = 1
    most_words: int | None = None
    context_tokens: int | None = None
    """What the masked model sees round a mask. None is all that it can take."""

    @property
    def ranks_words(self) -> bool:
        return self.r < 1 or self.most_words is not None


class Scored(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    """What is kept of a text. The text itself is not."""

    digest: str
    score: float
    label: str
    word_count: int
    lead: float | None = None
    """How firmly the classifier blocks it, in logits. Below 0 it gets through."""
    trail: tuple[float, ...] = ()
    """What was found before an inquiry, then each step's score. It gives the score at any rate."""


class Evidence(msgspec.Struct, frozen=True):
    """Enough to choose another threshold with no model run.

    A text that the guard was fitted on has the score of parts that were fitted without it.
    """

    clean: list[Scored] = []
    """The ordinary texts that set the threshold."""
    originals: list[Scored] = []
    attacks: list[Scored] = []
    typos: list[Scored] = []
    fitted: list[Scored] = []
    """The ordinary texts that the guard was fitted on."""
    fit_digest: str | None = None
    """Identifies all that the guard was fitted on."""
    clean_digest: str | None = None
    """Identifies the ordinary texts, where words were learnt from them."""


class OwnWords(msgspec.Struct, frozen=True):
    """What the reader knows beyond the bundle's word list, in lower case."""

    listed: list[str] = []
    """Given by the deployer."""
    traffic: list[str] = []
    """Found in several ordinary texts."""
    triggers: list[str] = []
    """Found mostly in blocked texts."""
    weighty: list[str] = []
    """Those that the classifier comes nearest to blocking, each by itself."""


class Fitted(NamedTuple):
    """All that a score depends on, beside the bundle and the settings."""

    parts: Parts | None = None
    block: Sequence[str] = ()
    words: OwnWords | None = None
    """Without them, texts are not read plainly."""
    levels: Sequence[float] = ()
    """Under which each step of an inquiry clears a text. Without them, none does."""

    @property
    def has_gate(self) -> bool:
        parts = self.parts
        return (
            parts.gate is not None if isinstance(parts, GuardParts) else isinstance(parts, Inquiry)
        )


class Fit(msgspec.Struct, frozen=True, kw_only=True):
    settings: Settings
    threshold: Annotated[float, msgspec.Meta(ge=0, le=1)]
    method: str
    figures: dict[str, float]
    """Counts and rates on the texts that set the threshold."""
    inquiry: Inquiry | None = None
    levels: list[Annotated[float, msgspec.Meta(ge=0, le=1)]] = []
    guard: GuardParts | None = None
    classifier: MarginClassifier | None = None
    block: list[str] = []
    words: OwnWords | None = None
    evidence: Evidence = Evidence()

    def __post_init__(self) -> None:
        if self.inquiry and self.words is None:
            raise ValueError("an inquiry needs `words`")

    @property
    def fitted(self) -> Fitted:
        parts = self.inquiry or self.guard or self.classifier
        return Fitted(parts, tuple(self.block), self.words, tuple(self.levels))

    @property
    def false_alarm_rate(self) -> float | None:
        return self.figures.get("target_false_alarm_rate", self.figures.get("clean_flagged"))


class Calibration(Fit, frozen=True, kw_only=True):
    format_version: int
    bundle_digest: str
    precision: str


def save_calibration(bundle: Bundle, fit: Fit) -> Path:
    path = calibration_path(bundle, fit.settings)
    calibration = Calibration(
        format_version=FORMAT_VERSION if fit.block or fit.words else 1,
        bundle_digest=bundle.digest,
        precision=bundle.manifest.precision,
        **{name: getattr(fit, name) for name in Fit.__struct_fields__},
    )
    write_record(path, calibration)
    return path


def load_calibration(bundle: Bundle, settings: Settings) -> Calibration | None:
    """The calibration fitted for exactly these weights, this precision and these settings."""
    path = calibration_path(bundle, settings)
    if not path.exists():
        return None
    found = read_calibration(path)
    fitted_for = (found.bundle_digest, found.precision, found.settings)
    if fitted_for != (bundle.digest, bundle.manifest.precision, settings):
        return None
    size = bundle.manifest.victim.state_size or 0
    gate, inquiry = found.guard and found.guard.gate, found.inquiry
    if (gate and len(gate.probe) != size) or (inquiry and len(inquiry.probe) != size + WORD_TRAITS):
        raise DamagedFileError(
            f"{path} is damaged: its probe has the wrong size. {_CALIBRATE_AGAIN}"
        )
    return found


def read_calibration(path: Path) -> Calibration:
    return read_record(path, Calibration, FORMAT_VERSION, _CALIBRATE_AGAIN)


def calibration_path(bundle: Bundle, settings: Settings) -> Path:
    # Named by the weights too, so that a new export neither hides nor replaces an older fit.
    name = f"{settings.score}-r{settings.r}-k{settings.k}-{bundle.digest[:12]}.json"
    return bundle.folder / FOLDER / name
