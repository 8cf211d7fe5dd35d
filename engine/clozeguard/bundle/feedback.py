"""What moderators have taught a guard. It is the folder's, so no new model or fit loses it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec

from clozeguard.bundle.storage import read_record, write_record, write_whole
from clozeguard.errors import DamagedFileError

FORMAT_VERSION = 1
FEEDBACK, CHECKS = "feedback.json", "checks.jsonl"


class Correction(msgspec.Struct, frozen=True, omit_defaults=True):
    """A moderator's row."""

    text: str
    should: Literal["allow", "block"]
    meant: str | None = None


class Lesson(msgspec.Struct, omit_defaults=True):
    """What one file of corrections taught. Words are in the form of `word_key`."""

    date: str = ""
    corrections: list[Correction] = []
    harmless: list[str] = []
    """Words, runs of words and passages that are to be taken as they are written."""
    readings: dict[str, str] = {}
    """By what is written, what it means."""
    contexts: dict[str, list[str]] = {}
    """For a reading of an ordinary word, the words that stood beside it."""
    banned: list[str] = []
    """Evasions whose meaning is unknown, or is not blocked by the classifier."""


class _Stored(msgspec.Struct):
    format_version: int
    lessons: list[Lesson]


def read_lessons(folder: Path) -> list[Lesson]:
    """Oldest first."""
    if not (path := folder / FEEDBACK).exists():
        return []
    return read_record(path, _Stored, FORMAT_VERSION, "Copy it again, or delete it.").lessons


def feedback_stamp(folder: Path) -> object:
    """It changes when the file does."""
    try:
        status = (folder / FEEDBACK).stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def read_checks(folder: Path) -> list[Correction]:
    """Texts that `protect` tried the guard on. Its user may have deleted them."""
    path = folder / CHECKS
    try:
        return (
            msgspec.json.Decoder(Correction).decode_lines(path.read_bytes())
            if path.exists()
            else []
        )
    except msgspec.DecodeError as error:
        raise DamagedFileError(f"{path} is damaged: {error}. Delete it.") from error


def write_rows(path: Path, rows: Iterable[object]) -> None:
    """As JSONL, each row with the format's version."""
    versioned = ({**msgspec.to_builtins(row), "format_version": FORMAT_VERSION} for row in rows)
    write_whole(path, msgspec.json.Encoder().encode_lines(versioned))


def write_lessons(folder: Path, lessons: list[Lesson]) -> None:
    write_record(folder / FEEDBACK, _Stored(FORMAT_VERSION, lessons))
