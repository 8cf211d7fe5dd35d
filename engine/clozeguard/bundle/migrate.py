"""Turns what earlier releases stored into today's formats. Nothing else knows of those.

It is done in memory, as a file is read. A calibration keeps no texts, so one for an earlier guard
is mapped to today's, and not fitted again.
"""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import move
from typing import Any

import msgspec
from filelock import FileLock
from msgspec.structs import replace

from clozeguard.bundle import private
from clozeguard.bundle.answers import Answers
from clozeguard.bundle.feedback import (
    COPY_AGAIN,
    FEEDBACK,
    FORMAT_VERSION,
    Batch,
    Feedback,
    Kind,
    Lesson,
    Rows,
    post_lesson,
    read_private_rows,
    word_lesson,
    write_feedback,
)
from clozeguard.bundle.manifest import LEXICON, MANIFEST, Bundle, Source
from clozeguard.bundle.parameters import (
    FEATURES,
    LEAST_THRESHOLD,
    TIE,
    installed_repair_score,
    installed_search,
    usual_words,
)
from clozeguard.bundle.private import Correction, make_private_folder, without_places
from clozeguard.bundle.storage import file_digest, read_record, write_record
from clozeguard.detection import labels_in
from clozeguard.errors import BundleError, DamagedFileError
from clozeguard.text.changes import rewritten_words
from clozeguard.text.fingerprints import digest
from clozeguard.text.vocabulary import OwnWords
from clozeguard.text.word_lists import Bands
from clozeguard.text.words import phrase_key

FIGURES = "report.json"
_WITH_POSTS = (
    private.CHECKS, private.SET_ASIDE, private.TRAINING_ROWS, private.REPORT, private.PROGRESS,
    private.JOURNAL,
)  # fmt: skip
_NOT_SAID = "an earlier release chose it, and no moderator named it"


Stored = dict[str, Any]

INSTALLED = "installed"
"""The `method` of a calibration whose thresholds were not set on its own texts."""
# From each rate up, the thresholds that flag half as many ordinary texts. The installed search's
# and its exits are from SST-2's development set, and the last is for disguises, from OLID's tweets.
# They hold for the bundles of those releases, whose masked model has no planted-word head.
_INSTALLED_THRESHOLDS = (
    (0.0, 0.998, [0.105, 0.206, 0.958, 0.937], 0.998),
    (0.005, 0.972, [0.105, 0.206, 0.958, 0.937], 0.927),
    (0.01, 0.924, [0.086, 0.158, 0.676, 0.842], 0.695),
    (0.02, 0.675, [0.067, 0.11, 0.178, 0.351], LEAST_THRESHOLD),
    (0.05, 0.199, [0.05, 0.064, 0.09, 0.118], LEAST_THRESHOLD),
    (0.1, 0.07, [0.038, 0.037, 0.059, 0.072], LEAST_THRESHOLD),
    (0.2, 0.035, [0.031, 0.023, 0.03, 0.033], LEAST_THRESHOLD),
)


def todays_calibration(stored: Stored, bundle: Bundle | None) -> Stored:
    evidence, block = stored.setdefault("evidence", {}), stored.setdefault("block", [])
    stored["swap_search"] = stored.pop("inquiry", None)
    stored["exit_thresholds"] = stored.pop("levels", [])
    if stored.get("words"):
        stored["words"] = _with_near_blocked(stored["words"])
    is_function = bundle is not None and bundle.manifest.victim.route == "function"
    if stored["format_version"] < 4:
        for row in (clean := evidence.get("clean", [])):
            # A tie had no side.
            if row[4:5] == [0]:
                row[4] = TIE if set(block).intersection(labels_in(row[2])) else -TIE
        stored["usual_words"] = usual_words(row[3] for row in clean)
        evidence["flagged_words"] = list(map(digest, evidence.get("flagged_words", [])))
        # A bundle's calibrations shared one file of a function's answers.
        if bundle and is_function and (path := bundle.folder / "answers.json").exists():
            stored["answers"] = read_record(path, Answers, 1, "Run 'clozeguard protect' again.")
    return (
        _todays_guard(stored, is_function) if stored["settings"].get("score") == "guard" else stored
    )


def installed_thresholds(rate: float, block: Sequence[str], searches: bool) -> Stored:
    """The fields of a calibration that has no scores of its own to set them by."""
    _, for_swaps, exits, for_disguises = max(row for row in _INSTALLED_THRESHOLDS if row[0] <= rate)
    return {
        "threshold": max(for_swaps * searches, for_disguises * (bool(block) or not searches)),
        "exit_thresholds": exits if searches else [],
        "method": INSTALLED,
        "figures": {"target_false_alarm_rate": rate},
    }


def scan_job(stored: Stored, now: Stored) -> Stored:
    """What a scan's output depends on. What was not noted then is taken to be as it is now."""
    unnoted = {"version": "0.1.0"} | {name: now.get(name) for name in ("device", "--function")}
    settings = stored.get("settings", {})
    kept = {name: settings[name] for name in settings.keys() - {"fewest_words", "most_words"}}
    return unnoted | stored | {"settings": kept}


def protect_progress(stored: Stored) -> Stored:
    return _with_near_blocked(stored)


def words_of_lexicon(bundle: Bundle) -> Bands:
    """Format 1 had no word list, so Zipf's law gives the models' own words their frequencies."""
    words = enumerate(bundle.path(LEXICON).read_text(encoding="utf-8").split(), start=1)
    return [(8 - math.log10(rank), word) for rank, word in words]


def _todays_guard(stored: Stored, is_function: bool) -> Stored:
    search, block, evidence = stored["swap_search"], stored["block"], stored["evidence"]
    has_four_heads = search is not None and len(search["heads"]) == len(FEATURES) - 1
    if stored.get("repair_score") and not (has_four_heads or stored.get("guard")):
        return stored
    stored["revision"] = 1 if stored.get("guard") else 2
    stored["words"] = stored.get("words") or OwnWords()
    stored["repair_score"] = stored.get("repair_score") or installed_repair_score()
    # A function's probe read what leaving each word out did, which nothing gives now.
    searches = bool(stored.get("guard") and not block) or (has_four_heads and is_function)
    if searches or not search:
        figures = stored["figures"]
        rate = figures.get("target_false_alarm_rate", figures.get("clean_flagged"))
        stored |= installed_thresholds(rate or figures.get("originals_flagged", 0), block, searches)
        stored["swap_search"] = installed_search() if searches else None
        stored["evidence"] = {"fitted_earlier": [row[0] for row in evidence.get("fitted", [])]}
    elif has_four_heads:
        # The masked model's step gets the gate's head, and so clears nothing more.
        search["heads"][:0] = search["heads"][:1]
        for exits in (stored["exit_thresholds"], evidence.get("least_exits", [])):
            exits[:0] = exits[:1]
        for name in ("clean", "exits", "originals", "attacks", "typos", "fitted"):
            for steps in (steps for row in evidence.get(name) or [] for steps in row[5:6]):
                steps[1:1] = steps[1:2]
    if block:
        stored["threshold"] = max(stored["threshold"], LEAST_THRESHOLD)
    return stored


def _with_near_blocked(stored: Stored) -> Stored:
    return {"near_blocked" if name == "weighty" else name: own for name, own in stored.items()}


class _Format1Lesson(msgspec.Struct):
    date: str = ""
    corrections: list[Correction] = []
    harmless: list[str] = []
    readings: dict[str, str] = {}
    contexts: dict[str, list[str]] = {}
    banned: list[str] = []


class _Format1(msgspec.Struct):
    lessons: list[_Format1Lesson]


def read_feedback(folder: Path) -> Feedback:
    return _read(folder)[0]


def read_feedback_with_rows(folder: Path) -> tuple[Feedback, dict[str, Rows]]:
    feedback, rows = _read(folder)
    return feedback, read_private_rows(folder) | rows


@contextmanager
def changing(folder: Path) -> Iterator[None]:
    """Wait for any other process that changes a bundle, and take its users' posts out of it."""
    with FileLock(make_private_folder(folder) / "lock"):
        for name in _WITH_POSTS:
            if (folder / name).exists():
                _move_out(folder / name, private.private_folder(folder))
        with suppress(DamagedFileError):
            feedback, rows = _read(folder)
            if rows:
                write_feedback(folder, feedback, read_private_rows(folder) | rows)
        with suppress(BundleError):
            _hide_places(Bundle.open(folder))
        yield


def _move_out(path: Path, folder: Path) -> None:
    """Any file that has its name there is kept too."""
    if (target := folder / path.name).exists():
        target.rename(target.with_stem(f"{target.stem}.{file_digest(target)[:8]}"))
    move(path, target)


def _hide_places(bundle: Bundle) -> None:
    if (manifest := without_places(bundle.manifest, bundle.folder)) == bundle.manifest:
        return
    if (path := bundle.folder / FIGURES).exists():
        figures = json.loads(path.read_bytes())
        for model in figures["models"].values():
            model["name"] = Source(model["name"], None, "").public_name
        write_record(path, figures)
    write_record(bundle.folder / MANIFEST, manifest)


def _read(folder: Path) -> tuple[Feedback, dict[str, Rows]]:
    """With the rows that the bundle itself holds, as in format 1."""
    if not (path := folder / FEEDBACK).exists():
        return Feedback(), {}
    if (found := read_record(path, Feedback, FORMAT_VERSION, COPY_AGAIN)).format_version > 1:
        return found, {}
    feedback, rows = Feedback(), {}
    for number, old in enumerate(read_record(path, _Format1, 1, COPY_AGAIN).lessons):
        id_ = digest(f"{number} {msgspec.json.encode(old).decode()}")
        lessons = dict(_from_format_1(id_, old))
        feedback.batches.append(Batch(id_, old.date, list(lessons)))
        rows[id_] = Rows(old.corrections, {each.id: words for each, words in lessons.items()})
    return feedback, rows


def _from_format_1(batch: str, old: _Format1Lesson) -> Iterator[tuple[Lesson, str]]:
    """With their words. What today's rule would not have made waits, and its post is held."""
    said = set()
    for row in {row.text: row for row in old.corrections}.values():
        changes = rewritten_words(row.text, row.meant) if row.meant else []
        readings = {(phrase_key(written), meant.lower()) for written, meant in changes}
        said |= (own := readings.intersection(old.readings.items()))
        # A reading that needs its neighbours may not have caught its own row.
        if row.should == "block" and all(key in old.contexts for key, _ in own):
            yield post_lesson(batch, Kind.BLOCKED_POST, row.text), row.text
    for key in old.harmless:
        yield word_lesson(batch, Kind.HARMLESS, key), key
    for key, meant in old.readings.items():
        lesson = word_lesson(batch, Kind.READING, key, meant, old.contexts.get(key))
        yield lesson if (key, meant) in said else replace(lesson, waits=_NOT_SAID), key
    for key in old.banned:
        yield replace(word_lesson(batch, Kind.BAN, key), waits=_NOT_SAID), key
