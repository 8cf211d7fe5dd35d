"""Thresholds and fitted parts stored in a bundle, one file for each profile, r and k."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec

from clozeguard.bundle.answers import Answers
from clozeguard.bundle.manifest import Bundle
from clozeguard.bundle.migrate import todays_calibration
from clozeguard.bundle.parameters import WORD_TRAITS, Parameters, Share
from clozeguard.bundle.storage import read_record, write_record, write_whole
from clozeguard.errors import DamagedFileError, InputError

FORMAT_VERSION = 5
REVISION = 3
"""Of the guard's method. It goes up with any change after which stored scores would not hold."""
FOLDER = "calibrations"

_CALIBRATE_AGAIN = "Run 'clozeguard calibrate' again."


LongThresholds = list[tuple[int, Share]]
"""Each replaces the threshold for a text of more than so many words. The longest come last."""

_EARLIER, _MOST_KEPT = "earlier", 10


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
    """Names the method."""
    context_tokens: int | None = None
    """What the masked model sees round a mask. None is all that it can take."""

    @property
    def ranks_words(self) -> bool:
        return self.r < 1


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
    hurried_score: float | None = None
    """What it would score if the time ran out after its first repair."""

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


class Calibration(Parameters, frozen=True, kw_only=True):
    settings: Settings
    threshold: Share
    method: str
    figures: dict[str, float]
    """Counts and rates on the texts that set the threshold."""
    evidence: Evidence = Evidence()
    long_thresholds: LongThresholds = msgspec.field(default_factory=list)
    hurried_threshold: Share | None = None
    """For a repair that there was no time to judge in full."""
    answers: Answers | None = None
    """Of a function."""
    revision: int = REVISION
    """Of the method whose scores set the threshold."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.settings.score == "guard" and not (self.words and self.repair_score):
            raise ValueError("a guard needs `words` and `repair_score`")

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
    found = read_calibration(path, bundle)
    fitted_for = (found.bundle_digest, found.precision, found.settings)
    if fitted_for != (bundle.digest, bundle.manifest.precision, settings):
        return None
    size = bundle.manifest.victim.state_size or 0
    if found.swap_search and len(found.swap_search.probe) not in (WORD_TRAITS, size + WORD_TRAITS):
        raise DamagedFileError(
            f"{path} is damaged: its probe has the wrong size. {_CALIBRATE_AGAIN}"
        )
    if found.shortcut and len(found.shortcut.cuts) != len(bundle.manifest.victim.exit_layers):
        raise DamagedFileError(
            f"{path} is damaged: its shortcut has the wrong size. {_CALIBRATE_AGAIN}"
        )
    return found


def calibrations_in_force(bundle: Bundle) -> list[StoredCalibration]:
    """For any settings. The guard's come first, and a damaged one is passed over."""
    found = []
    for path in sorted((bundle.folder / FOLDER).glob(f"*-{bundle.digest[:12]}.json"), reverse=True):
        with suppress(DamagedFileError):
            found.append(load_calibration(bundle, read_calibration(path).settings))
    return list(filter(None, found))


def read_calibration(path: Path, bundle: Bundle | None = None) -> StoredCalibration:
    upgrade = partial(todays_calibration, bundle=bundle)
    return read_record(path, StoredCalibration, FORMAT_VERSION, _CALIBRATE_AGAIN, upgrade)


def calibration_path(bundle: Bundle, settings: Settings) -> Path:
    # Named by the weights too, so that a new export neither hides nor replaces an older fit.
    name = f"{settings.score}-r{settings.r}-k{settings.k}-{bundle.digest[:12]}.json"
    return bundle.folder / FOLDER / name


def keep_earlier(path: Path) -> None:
    """Call this before replacing it."""
    if path.is_file():
        kept = _kept(path)
        number = int(kept[-1].suffixes[-2][1:]) + 1 if kept else 1
        write_whole(path.parent / _EARLIER / f"{path.stem}.{number:06}.json", path.read_bytes())
        for each in kept[: 1 - _MOST_KEPT]:
            each.unlink()


def restore_earlier(path: Path) -> None:
    if not (kept := _kept(path)):
        raise InputError(f"There is no earlier calibration in {path.parent} to go back to.")
    write_whole(path, kept[-1].read_bytes())
    kept[-1].unlink()


def _kept(path: Path) -> list[Path]:
    return sorted((path.parent / _EARLIER).glob(f"{path.stem}.{'[0-9]' * 6}.json"))
