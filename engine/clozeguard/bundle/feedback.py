"""What moderators have taught a guard. It is the folder's, so no new model or fit loses it.

The bundle has the lessons, in which all that users wrote is a digest. The private folder has the
moderators' rows, and each lesson in words.
"""

from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path

import msgspec

from clozeguard.bundle.private import Correction, make_private_folder, private_folder
from clozeguard.bundle.storage import read_record, unreadable, write_record
from clozeguard.text.fingerprints import digest
from clozeguard.text.posts import post_key, spellings_to_keep
from clozeguard.text.words import phrase_key

FORMAT_VERSION = 2
"""Format 1 held the rows and the words themselves."""
_ROWS_VERSION = 1
FEEDBACK, _ROWS = "feedback.json", "feedback-rows.json"
COPY_AGAIN = "Copy it again."


_ID_DIGITS = 8


class Kind(StrEnum):
    HARMLESS = "harmless"
    READING = "reading"
    BAN = "ban"
    """Only format 1 made these."""
    BLOCKED_POST = "blocked post"
    ALLOWED_POST = "allowed post"


class Lesson(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    kind: Kind
    key: str
    """The digest of its words, or of its post."""
    word_count: int = 0
    """Of a lesson about words."""
    meant: str = ""
    beside: tuple[str, ...] | None = None
    """For a reading of an ordinary word, the digests of those that stood beside it."""
    spellings: str = ""
    """For a post, the digests by which it is recognised, between spaces."""
    waits: str = ""
    """Why it is not in force until it is confirmed."""


class Batch(msgspec.Struct):
    """What one file of corrections taught."""

    id: str
    date: str
    lessons: list[Lesson] = []


class Rows(msgspec.Struct):
    """The private side of a batch."""

    corrections: list[Correction] = []
    words: dict[str, str] = {}
    """By each lesson's id, its words or its post."""


class Feedback(msgspec.Struct):
    format_version: int = FORMAT_VERSION
    batches: list[Batch] = []
    """Oldest first."""

    @property
    def in_force(self) -> list[Lesson]:
        return [each for batch in self.batches for each in batch.lessons if not each.waits]


class _StoredRows(msgspec.Struct):
    format_version: int
    batches: dict[str, Rows]


def word_lesson(
    batch: str, kind: Kind, written: str, meant: str = "", beside: Iterable[str] | None = None
) -> Lesson:
    key = digest(phrase_key(written))
    digests = None if beside is None else tuple(sorted(map(digest, beside)))
    id_ = digest(f"{batch} {kind} {key} {meant} {digests}")[:_ID_DIGITS]
    return Lesson(id_, kind, key, len(written.split()), meant, digests)


def post_lesson(batch: str, kind: Kind, text: str) -> Lesson:
    """An allowed post is so only to the letter, or anything invisible could ride along."""
    own = spellings_to_keep(text) if kind is Kind.BLOCKED_POST else [digest(text.strip())]
    key, spellings = post_key(text), " ".join(own)
    id_ = digest(f"{batch} {kind} {key} {spellings}")[:_ID_DIGITS]
    return Lesson(id_, kind, key, spellings=spellings)


def feedback_stamp(folder: Path) -> object:
    """It changes when the file does."""
    try:
        status = (folder / FEEDBACK).stat()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise unreadable(folder / FEEDBACK, error, COPY_AGAIN) from error
    return status.st_ino, status.st_mtime_ns, status.st_size


def read_private_rows(folder: Path) -> dict[str, Rows]:
    """By their batch's id. A bundle that was copied without its private folder has none."""
    if not (path := private_folder(folder) / _ROWS).exists():
        return {}
    return read_record(path, _StoredRows, _ROWS_VERSION, "Delete it.").batches


def write_feedback(folder: Path, feedback: Feedback, rows: dict[str, Rows]) -> None:
    """The rows go first, so that a kill leaves no lesson without them."""
    write_record(make_private_folder(folder) / _ROWS, _StoredRows(_ROWS_VERSION, rows))
    write_record(folder / FEEDBACK, feedback)
