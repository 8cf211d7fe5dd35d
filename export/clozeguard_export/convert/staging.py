"""Builds a bundle beside its target, and swaps it into place in one step."""

import ctypes
import json
import os
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from clozeguard.bundle import MANIFEST
from clozeguard.bundle.calibration import FOLDER
from clozeguard.bundle.manifest import LEXICON, MLM_TOKENIZER, VICTIM_TOKENIZER
from clozeguard.bundle.migrate import changing
from clozeguard.bundle.storage import writing
from clozeguard.bundle.thesaurus import THESAURUS
from clozeguard.errors import BundleError

# From Linux's fcntl.h and stdio.h.
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield an empty folder that replaces `target` if the block succeeds.

    Files in the earlier bundle that the new one lacks, such as calibrations, are carried over.
    """
    target = target.resolve()
    draft = target.with_name(f".{target.name}.draft")
    earlier = target.with_name(f".{target.name}.earlier")
    with writing(target):
        _tidy(target, draft, earlier)
        is_there = holds_a_bundle(target)
        try:
            draft.mkdir()
            yield draft
            _flush(draft)
            if is_there:
                with changing(target):
                    add_missing(target, draft, _exported(target))
                    _exchange(draft, target, earlier)
            else:
                draft.replace(target)
        finally:
            _tidy(target, draft, earlier)


def holds_a_bundle(folder: Path) -> bool:
    """False for a new or empty folder. Any other is refused."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return False
    # Not by the manifest: a damaged bundle may lack it, and other tools use its name.
    if not any((folder / name).exists() for name in (VICTIM_TOKENIZER, MLM_TOKENIZER, LEXICON)):
        raise BundleError(f"{folder} exists and is not a bundle. Choose a new or empty folder.")
    return True


def add_missing(source: Path, target: Path, but: Collection[str] = ()) -> None:
    """As hard links where it can. No file of a bundle is ever changed in place."""
    target.mkdir(exist_ok=True)
    for path in source.iterdir():
        if path.name in but:
            continue
        own = target / path.name
        if path.is_dir() and (own.is_dir() or path.name == FOLDER or not path.is_symlink()):
            add_missing(path, own)
        elif own.exists():
            continue
        elif path.is_file():
            try:
                own.hardlink_to(path.resolve())
            except OSError:
                shutil.copy2(path, own)
        elif path.is_symlink() and not own.is_symlink():
            own.symlink_to(path.resolve())


def _exchange(draft: Path, target: Path, earlier: Path) -> None:
    """Where the file system cannot, it takes two steps, and the next run mends a kill between."""
    renameat2 = sys.platform == "linux" and getattr(ctypes.CDLL(None), "renameat2", None)
    paths = _AT_FDCWD, os.fsencode(draft), _AT_FDCWD, os.fsencode(target)
    if not renameat2 or renameat2(*paths, _RENAME_EXCHANGE):
        target.rename(earlier)
        draft.rename(target)


def _tidy(target: Path, draft: Path, earlier: Path) -> None:
    """Clear up after this export, or after one that was killed."""
    if earlier.exists() and not target.exists():
        earlier.rename(target)
    shutil.rmtree(draft, ignore_errors=True)
    shutil.rmtree(earlier, ignore_errors=True)


def _exported(bundle: Path) -> set[str]:
    try:
        return {THESAURUS, *json.loads((bundle / MANIFEST).read_bytes())["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def _flush(folder: Path) -> None:
    """Make sure that the new files are on disk before the earlier ones go."""
    for path in folder.iterdir():
        if path.is_file() and not path.is_symlink():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
