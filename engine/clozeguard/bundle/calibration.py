"""Thresholds and fitted parts stored in a bundle, one file for each profile, r and k."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from clozeguard.bundle.guard_parts import GuardParts
from clozeguard.bundle.manifest import Bundle
from clozeguard.bundle.margin_classifier import MarginClassifier
from clozeguard.bundle.repair_score import RepairScore
from clozeguard.bundle.storage import read_record, write_record
from clozeguard.bundle.swap_search import WORD_TRAITS, SwapSearch
from clozeguard.bundle.word_list import ENGLISH
from clozeguard.errors import DamagedFileError

FORMAT_VERSION = 3
"""Each adds what an older reader must not pass over: 2 `block`, `words` and a swap search, and 3
`repair_score`, `swap_weight`, `languages` and the swap search's second step."""
FOLDER = "calibrations"

_CALIBRATE_AGAIN = "Run 'clozeguard calibrate' again."

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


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
    step_scores: tuple[float, ...] = ()
    """The reading's score, then that of each step of a swap search. They serve any rate."""
    is_near_copy: bool = False
    """Of an earlier row."""
    language: str | None = None

    @property
    def is_blocked(self) -> bool:
        return self.lead is not None and self.lead >= 0


class Evidence(msgspec.Struct, frozen=True):
    """Enough to choose another threshold with no model run."""

    clean: list[Scored] = []
    """The ordinary texts that set the threshold, and chose nothing else."""
    unchecked: int = 0
    """How many more of those got through the classifier, and could not be examined."""
    set_aside: int = 0
    """How many more were evasions beyond doubt, and so had no say in the threshold."""
    flagged_words: list[str] = []
    """The disguised words in all of those texts."""
    exits: list[Scored] | None = None
    """Those that set the exit thresholds. If empty, `fitted` does. If None, `clean` did."""
    least_exits: list[Share] = []
    """The exit thresholds that `clean` was scored with. No rate can have lower ones."""
    originals: list[Scored] = []
    attacks: list[Scored] = []
    typos: list[Scored] = []
    fitted: list[Scored] = []
    """The ordinary texts that the guard was fitted on, with cross-validated scores."""
    fit_digest: str | None = None
    """Identifies all the texts that the calibration was made from."""


class OwnWords(msgspec.Struct, frozen=True):
    """What the reader knows beyond the bundle's word list, in lower case."""

    listed: list[str] = []
    """Given by the deployer."""
    traffic: list[str] = []
    """Found in several ordinary texts."""
    triggers: list[str] = []
    """Found mostly in blocked texts."""
    near_blocked: list[str] = msgspec.field(default_factory=list, name="weighty")
    """Those that the classifier comes nearest to blocking, each by itself."""
    weighed_to: float | None = None
    """The Zipf frequency of the rarest word that it was asked about."""


class Parameters(msgspec.Struct, frozen=True, kw_only=True):
    """All that a score depends on, beside the bundle and the settings."""

    swap_search: SwapSearch | None = msgspec.field(default=None, name="inquiry")
    exit_thresholds: list[Share] = msgspec.field(default_factory=list, name="levels")
    """Under which each step of the swap search clears a text. Without them, none does."""
    swap_weight: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    """It multiplies the search's log-odds, and so sets its share of the false alarms."""
    guard: GuardParts | None = None
    classifier: MarginClassifier | None = None
    """It scores in place of the flip count."""
    block: list[str] = []
    words: OwnWords | None = None
    """Without them, texts are not read plainly."""
    repair_score: RepairScore | None = None
    """Without it, they are read and scored as in format 2."""
    languages: list[str] = msgspec.field(default_factory=lambda: [ENGLISH])
    """That texts are read in. The bundle has a word list for each."""

    def __post_init__(self) -> None:
        if self.languages != [ENGLISH] and not (self.languages and self.repair_score):
            raise ValueError("`languages` needs `repair_score`, and at least one language")
        if self.swap_search and self.words is None:
            raise ValueError("`inquiry` needs `words`")
        if self.swap_search and len(self.exit_thresholds) >= len(self.swap_search.heads):
            raise ValueError("`inquiry` needs a head more than there are `levels`")

    @property
    def has_probe(self) -> bool:
        """On the classifier's hidden states."""
        search, guard = self.swap_search, self.guard
        return bool((search and search.reads_states) or (guard and guard.gate))

    @property
    def seeks_swaps(self) -> bool:
        return bool(self.swap_search or self.guard)


class Calibration(Parameters, frozen=True, kw_only=True):
    settings: Settings
    threshold: Share
    method: str
    figures: dict[str, float]
    """Counts and rates on the texts that set the threshold."""
    evidence: Evidence = Evidence()

    @property
    def parameters(self) -> Parameters:
        return Parameters(**{name: getattr(self, name) for name in Parameters.__struct_fields__})

    @property
    def false_alarm_rate(self) -> float | None:
        return self.figures.get("target_false_alarm_rate", self.figures.get("clean_flagged"))


class StoredCalibration(Calibration, frozen=True, kw_only=True):
    format_version: int
    bundle_digest: str
    precision: str


def save_calibration(bundle: Bundle, fit: Calibration) -> Path:
    path = calibration_path(bundle, fit.settings)
    calibration = StoredCalibration(
        format_version=3 if fit.repair_score else 2 if fit.block or fit.words else 1,
        bundle_digest=bundle.digest,
        precision=bundle.manifest.precision,
        **{name: getattr(fit, name) for name in Calibration.__struct_fields__},
    )
    write_record(path, calibration)
    return path


def load_calibration(bundle: Bundle, settings: Settings) -> StoredCalibration | None:
    """The calibration fitted for exactly these weights, this precision and these settings."""
    path = calibration_path(bundle, settings)
    if not path.exists():
        return None
    found = read_calibration(path)
    fitted_for = (found.bundle_digest, found.precision, found.settings)
    if fitted_for != (bundle.digest, bundle.manifest.precision, settings):
        return None
    size = bundle.manifest.victim.state_size or 0
    gate, search = found.guard and found.guard.gate, found.swap_search
    sizes = WORD_TRAITS, size + WORD_TRAITS
    if (gate and len(gate.probe) != size) or (search and len(search.probe) not in sizes):
        raise DamagedFileError(
            f"{path} is damaged: its probe has the wrong size. {_CALIBRATE_AGAIN}"
        )
    return found


def read_calibration(path: Path) -> StoredCalibration:
    return read_record(path, StoredCalibration, FORMAT_VERSION, _CALIBRATE_AGAIN)


def calibration_path(bundle: Bundle, settings: Settings) -> Path:
    # Named by the weights too, so that a new export neither hides nor replaces an older fit.
    name = f"{settings.score}-r{settings.r}-k{settings.k}-{bundle.digest[:12]}.json"
    return bundle.folder / FOLDER / name
