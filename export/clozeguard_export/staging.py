"""Builds a bundle beside its target and renames it into place."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clozeguard.bundle import MANIFEST, MLM_TOKENIZER, VICTIM_TOKENIZER, writing
from clozeguard.errors import BundleError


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
        _refuse_other_folders(target)
        try:
            draft.mkdir()
            yield draft
            _flush(draft)
            if target.exists():
                _carry_over(target, draft)
                target.rename(earlier)
            draft.rename(target)
        finally:
            _tidy(target, draft, earlier)


def _tidy(target: Path, draft: Path, earlier: Path) -> None:
    """Clear up after this export, or after one that was killed."""
    if earlier.exists() and not target.exists():
        earlier.rename(target)
    shutil.rmtree(draft, ignore_errors=True)
    shutil.rmtree(earlier, ignore_errors=True)


def _refuse_other_folders(target: Path) -> None:
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    # Not by the manifest: a damaged bundle may lack it, and other tools use its name.
    if not any((target / name).exists() for name in (VICTIM_TOKENIZER, MLM_TOKENIZER)):
        raise BundleError(f"{target} exists and is not a bundle. Choose a new or empty folder.")


def _carry_over(target: Path, draft: Path) -> None:
    try:
        exported = set(json.loads((target / MANIFEST).read_bytes())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        exported = set()
    skipped = exported | {path.name for path in draft.iterdir() if path.is_file()}
    shutil.copytree(
        target,
        draft,
        symlinks=True,
        dirs_exist_ok=True,
        ignore=lambda folder, _names: skipped if Path(folder) == target else (),
    )


def _flush(folder: Path) -> None:
    """Make sure that the new files are on disk before the earlier ones go."""
    for path in folder.iterdir():
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
