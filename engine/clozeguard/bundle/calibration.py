"""Thresholds and fitted parts stored in a bundle, one file for each profile, r and k."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from clozeguard.bundle.answers import Answers, answers_beside
from clozeguard.bundle.guard_parts import GuardParts
from clozeguard.bundle.manifest import Bundle
from clozeguard.bundle.margin_classifier import MarginClassifier
from clozeguard.bundle.repair_score import RepairScore
from clozeguard.bundle.storage import read_record, write_record
from clozeguard.bundle.swap_search import WORD_TRAITS, SwapSearch
from clozeguard.bundle.word_list import ENGLISH
from clozeguard.errors import DamagedFileError
from clozeguard.fingerprints import digest

FORMAT_VERSION = 4
"""Each adds what an older reader must not pass over: 2 `block`, `words` and a swap search, 3
`repair_score`, `swap_weight`, `languages` and the swap search's second step, and 4 `answers`,
`usual_words` and `long_thresholds`."""
TIE = 1e-9
"""The lead that a tie is given, on the side that its label took."""
SENTENCE_WORDS = 32
FOLDER = "calibrations"

_CALIBRATE_AGAIN = "Run 'clozeguard calibrate' again."

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


LongThresholds = list[tuple[int, Share]]
"""Each replaces the threshold for a text of more than so many words. The longest come last."""


def threshold_at(word_count: int, threshold: float, long: LongThresholds) -> float:
    return max([threshold, *(own for words, own in long if word_count > words)])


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
    """The digests of the disguised words in all of those texts."""
    exits: list[Scored] | None = None
    """Those that set the exit thresholds. If there are none, `fitted` does."""
    least_exits: list[Share] = []
    """The exit thresholds that `clean` was scored with. No rate can have lower ones."""
    originals: list[Scored] = []
    attacks: list[Scored] = []
    typos: list[Scored] = []
    fitted: list[Scored] = []
    """The ordinary texts that the guard was fitted on, with cross-validated scores."""
    fitted_earlier: list[str] = []
    """Their digests, once their scores no longer hold."""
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
    usual_words: Annotated[int, msgspec.Meta(ge=1)] = SENTENCE_WORDS
    """The search discounts a text that is longer than this, for its many more chances to err."""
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
    long_thresholds: LongThresholds = []
    answers: Answers | None = None
    """Of a function."""

    @property
    def parameters(self) -> Parameters:
        return Parameters(**{name: getattr(self, name) for name in Parameters.__struct_fields__})

    def flags(self, row: Scored) -> bool:
        return row.score > threshold_at(row.word_count, self.threshold, self.long_thresholds)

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
        format_version=FORMAT_VERSION,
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
    if bundle.manifest.victim.route == "function" and found.answers is None:
        return replace(found, answers=answers_beside(bundle.folder))
    return found


def calibrations_in_force(bundle: Bundle) -> list[StoredCalibration]:
    """For any settings. The guard's come first, and a damaged one is passed over."""
    found = []
    for path in sorted((bundle.folder / FOLDER).glob(f"*-{bundle.digest[:12]}.json"), reverse=True):
        with suppress(DamagedFileError):
            found.append(load_calibration(bundle, read_calibration(path).settings))
    return list(filter(None, found))


def read_calibration(path: Path) -> StoredCalibration:
    found = read_record(path, StoredCalibration, FORMAT_VERSION, _CALIBRATE_AGAIN)
    return found if found.format_version >= 4 else _from_format_3(found)


def _from_format_3(found: StoredCalibration) -> StoredCalibration:
    def untied(row: Scored) -> Scored:
        is_blocked = not set(found.block).isdisjoint([row.label, *row.label.split("+")])
        return replace(row, lead=TIE if is_blocked else -TIE) if row.lead == 0 else row

    clean, words = found.evidence.clean, found.evidence.flagged_words
    evidence = replace(
        found.evidence, clean=list(map(untied, clean)), flagged_words=list(map(digest, words))
    )
    return replace(found, evidence=evidence, usual_words=usual_words(r.word_count for r in clean))


def usual_words(word_counts: Iterable[int]) -> int:
    return max(SENTENCE_WORDS, median_low([*word_counts] or [0]))


def calibration_path(bundle: Bundle, settings: Settings) -> Path:
    # Named by the weights too, so that a new export neither hides nor replaces an older fit.
    name = f"{settings.score}-r{settings.r}-k{settings.k}-{bundle.digest[:12]}.json"
    return bundle.folder / FOLDER / name
