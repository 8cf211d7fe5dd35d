"""Reads and writes versioned JSON files, so that a crash leaves the earlier one whole."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from clozeguard.errors import BundleError, DamagedFileError

Record = TypeVar("Record")


class _Versioned(msgspec.Struct):
    format_version: int


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_record(
    path: Path,
    record_type: type[Record],
    newest_version: int,
    cure: str,
    upgrade: Callable[[dict[str, Any]], Any] | None = None,
) -> Record:
    """Read a JSON file that carries a `format_version`. `upgrade` is given one that is older."""
    try:
        content = path.read_text(encoding="utf-8-sig")
        version = msgspec.json.decode(content, type=_Versioned).format_version
        if version > newest_version:
            raise BundleError(
                f"{path} has format {version}, and this clozeguard reads up to {newest_version}. "
                "Upgrade clozeguard."
            )
        if upgrade and version < newest_version:
            try:
                content = msgspec.json.encode(upgrade(msgspec.json.decode(content))).decode()
            except (AttributeError, LookupError, TypeError) as error:
                raise msgspec.DecodeError(f"it is no file of format {version}") from error
        return msgspec.json.decode(content, type=record_type)
    except BundleError:
        raise
    except OSError as error:
        raise unreadable(path, error, cure) from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedFileError(f"{path} is damaged: {error}. {cure}") from error


def write_record(path: Path, record: object) -> None:
    write_whole(path, msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def write_whole(path: Path, content: bytes) -> None:
    """Write beside `path` and rename, so that a crash leaves the earlier file whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(exist_ok=True)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise BundleError(f"Cannot write {path}: {error.strerror}.") from error


def unreadable(path: Path, error: OSError, cure: str) -> BundleError:
    return BundleError(f"Cannot read {path}: {error.strerror}. {cure}")


@contextmanager
def writing(folder: Path, job: str = "") -> Iterator[None]:
    """Wait for any other process at the same job on a folder, and name a write that fails."""
    from filelock import FileLock

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{folder.name}{job}.lock")):
            yield
    except BundleError:
        raise
    except OSError as error:
        raise BundleError(f"Cannot write {folder}: {error.strerror or error}.") from error
