"""Brings the bundles of earlier releases up to date: their feedback, and where their posts lie."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import move

import msgspec
from filelock import FileLock
from msgspec.structs import replace

from clozeguard.bundle import (
    MANIFEST,
    Bundle,
    Source,
    file_digest,
    private,
    read_record,
    write_record,
)
from clozeguard.bundle.feedback import (
    COPY_AGAIN,
    FEEDBACK,
    FORMAT_VERSION,
    Batch,
    Feedback,
    Kind,
    Lesson,
    Rows,
    read_private_rows,
    write_feedback,
)
from clozeguard.bundle.private import Correction, make_private_folder, without_places
from clozeguard.errors import BundleError, DamagedFileError
from clozeguard.fingerprints import digest
from clozeguard.models.spelling.changes import phrase_key, rewritten_words
from clozeguard.models.taught import post_lesson, word_lesson

FIGURES = "report.json"
_WITH_POSTS = (
    private.CHECKS, private.SET_ASIDE, private.TRAINING_ROWS, private.REPORT, private.PROGRESS,
    private.JOURNAL,
)  # fmt: skip
_NOT_SAID = "an earlier release chose it, and no moderator named it"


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
            if _read(folder)[1]:
                write_feedback(folder, *read_feedback_with_rows(folder))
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
