"""A scan's output file, and the note beside it of how much is safely written."""

import hashlib
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedRandom
from pathlib import Path
from typing import BinaryIO

import msgspec

from clozeguard.bundle import migrate, read_record, write_record
from clozeguard.bundle.answers import Answers
from clozeguard.detection import Detection
from clozeguard.errors import InputError
from clozeguard.scan.language_tally import LanguageTally

logger = logging.getLogger("clozeguard")

FORMAT_VERSION = 5
"""Each gives the rows more columns, which `rows` lists."""

FUNCTION_ANSWERS = "function, by its answers"
_START_OVER = "Name another file, or pass --overwrite to start again."
_SAVE_EVERY_SECONDS = 1.0
_READ_BYTES = 1 << 20


class Progress(msgspec.Struct, kw_only=True):
    format_version: int
    """Of the output's rows too."""
    job: dict[str, object]
    """All that the output depends on."""
    verdicts: dict[str, int] = {}
    actions: dict[str, int] = {}
    failed_rows: int = 0
    languages: LanguageTally = msgspec.field(default_factory=LanguageTally)
    size: int = 0
    digest: str = hashlib.sha256().hexdigest()
    """Of the output's first `size` bytes."""

    @property
    def rows(self) -> int:
        return sum(self.verdicts.values())


class Checkpoint:
    def __init__(self, file: BufferedRandom, note: Path, progress: Progress) -> None:
        self.progress = progress
        self._file, self._note = file, note
        self._hash = hashlib.sha256()
        self._saved_at = time.monotonic()

    def verify(self) -> None:
        self._file.seek(0)
        while block := self._file.read(min(_READ_BYTES, self.progress.size - self._file.tell())):
            self._hash.update(block)
        if self._hash.hexdigest() != self.progress.digest:
            raise InputError(f"{self._file.name} has changed since it was written. {_START_OVER}")

    def lines(self) -> Iterator[bytes]:
        """Those that are safely written. Call `begin` first."""
        # Closing another handle on the file would let go of its lock.
        self._file.seek(0)
        yield from self._file

    def begin(self) -> None:
        """Cut off what was written after the last save. Those rows are examined again."""
        self._file.truncate()
        self.save()

    def add(self, line: bytes, found: Detection | None = None, failed: bool = False) -> None:
        self._file.write(line)
        self._hash.update(line)
        if found:
            verdict, action = found.verdict.value, found.action.value
            self.progress.verdicts[verdict] = self.progress.verdicts.get(verdict, 0) + 1
            self.progress.actions[action] = self.progress.actions.get(action, 0) + 1
            self.progress.languages.add(found)
        self.progress.failed_rows += failed
        if time.monotonic() - self._saved_at >= _SAVE_EVERY_SECONDS:
            self.save()

    @contextmanager
    def at_once(self, finished: Progress) -> Iterator[BinaryIO]:
        """Yield a file to write all the rows to. A kill meanwhile leaves none of them counted."""
        self.begin()
        # The checkpoint's own file only appends, and a zip goes back to its headers.
        with Path(self._file.name).open("r+b") as file:
            yield file
            file.flush()
            self._file.seek(0)
            while block := self._file.read(_READ_BYTES):
                self._hash.update(block)
            self.progress = msgspec.structs.replace(finished, job=self.progress.job)
            self.save()

    def save(self) -> None:
        """The rows reach the disk before the note that counts them."""
        self._file.flush()
        os.fsync(self._file.fileno())
        self.progress.size, self.progress.digest = self._file.tell(), self._hash.hexdigest()
        write_record(self._note, self.progress)
        self._saved_at = time.monotonic()


@contextmanager
def open_checkpoint(path: Path, job: dict[str, object], overwrite: bool) -> Iterator[Checkpoint]:
    note = _note_of(path)
    try:
        with path.open("a+b") as file:
            _lock(file)
            if overwrite or not path.stat().st_size:
                progress = Progress(format_version=FORMAT_VERSION, job=job)
            else:
                progress = _earlier_progress(path, note, job)
            checkpoint = Checkpoint(file, note, progress)
            checkpoint.verify()
            yield checkpoint
    except OSError as error:
        if error.strerror is None:
            raise
        raise InputError(
            f"Cannot write {path}: {error.strerror}. The same command resumes the scan."
        ) from error


def discard(path: Path) -> None:
    for each in (path, _note_of(path)):
        each.unlink(missing_ok=True)


def _note_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.progress")


def _earlier_progress(path: Path, note: Path, job: dict[str, object]) -> Progress:
    if not note.exists():
        raise InputError(f"{path} exists, and is not a scan that can be resumed. {_START_OVER}")
    progress = read_record(note, Progress, FORMAT_VERSION, _START_OVER)
    earlier = migrate.scan_job(progress.job, job)
    changed = [name for name in job if _differs(name, earlier.get(name), job[name])]
    if changed == ["version"]:
        logger.warning(
            "%s was begun with version %s, and this is %s. Their verdicts may differ: "
            "pass --overwrite to have them all from this one.",
            path,
            earlier["version"],
            job["version"],
        )
    elif changed:
        raise InputError(f"{path} is from a scan with another {changed[0]}. {_START_OVER}")
    return progress


def _differs(name: str, earlier: object, now: object) -> bool:
    if name != FUNCTION_ANSWERS:
        return earlier != now
    # Format 3 did not note them, and they move a little from call to call.
    answers = [msgspec.convert(each, Answers) for each in (earlier, now) if each]
    return len(answers) == 2 and answers[0].differ_from(answers[1])


def _lock(file: BufferedRandom) -> None:
    if sys.platform != "win32":
        import fcntl

        try:
            # Unlike flock, it does not pass to child processes that may outlive a killed scan.
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise InputError(f"Another scan is writing {file.name}.") from None
