"""The folder beside a bundle, for what must not travel with it: users' posts, and local paths."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from msgspec.structs import replace

from clozeguard.bundle.manifest import Bundle, Manifest, Source
from clozeguard.bundle.storage import read_record, write_record, write_whole
from clozeguard.errors import BundleError, DamagedFileError

FORMAT_VERSION = 1
CHECKS, TRAFFIC, SET_ASIDE = "checks.jsonl", "traffic.jsonl", "set-aside.jsonl"
TRAINING_ROWS, REPORT, SUGGESTED = "training-rows.jsonl", "report.html", "suggested.jsonl"
PROGRESS, JOURNAL, LAST_RUN = "protect.progress", "protect.journal", "protect.last"
_SOURCES = "sources.json"

Row = TypeVar("Row")


class Correction(msgspec.Struct, frozen=True, omit_defaults=True):
    """A text, and what should happen to it."""

    text: str
    should: Literal["allow", "block"]
    meant: str | None = None


class _Sources(msgspec.Struct):
    format_version: int = FORMAT_VERSION
    places: dict[str, str] = {}
    """By its fingerprint, where each model was."""


def private_folder(bundle: Path) -> Path:
    return (whole := bundle.resolve()).with_name(f"{whole.name}.private")


def make_private_folder(bundle: Path) -> Path:
    folder = private_folder(bundle)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        folder.chmod(0o700)
        (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise BundleError(
            f"Cannot make {folder}, which keeps your texts out of the bundle: {error.strerror}."
        ) from error
    return folder


def read_rows(path: Path, row_type: type[Row]) -> list[Row]:
    """Their user may have deleted them."""
    try:
        content = path.read_bytes() if path.exists() else b""
        return msgspec.json.Decoder(row_type).decode_lines(content)
    except msgspec.DecodeError as error:
        raise DamagedFileError(f"{path} is damaged: {error}. Delete it.") from error


def write_rows(path: Path, rows: Iterable[object]) -> None:
    """As JSONL, each row with the format's version."""
    versioned = ({**msgspec.to_builtins(row), "format_version": FORMAT_VERSION} for row in rows)
    write_whole(path, msgspec.json.Encoder().encode_lines(versioned))


def without_places(manifest: Manifest, bundle: Path) -> Manifest:
    """With public names for its models. Their paths and URLs go to the private folder."""
    sources = manifest.sources.values()
    if places := {own.fingerprint: own.name for own in sources if own.name != own.public_name}:
        known = _places(bundle) | places
        write_record(make_private_folder(bundle) / _SOURCES, _Sources(places=known))
    return _renamed(manifest, lambda source: source.public_name)


def located(bundle: Bundle) -> Manifest:
    """With the paths that its models can be loaded from, where those are known."""
    places = _places(bundle.folder)
    return _renamed(
        bundle.manifest,
        lambda source: (
            source.name if source.revision else places.get(source.fingerprint, source.name)
        ),
    )


def _renamed(manifest: Manifest, name_of: Callable[[Source], str]) -> Manifest:
    victim, mlm = manifest.victim, manifest.mlm
    return replace(
        manifest,
        victim=replace(victim, source=replace(victim.source, name=name_of(victim.source))),
        mlm=mlm and replace(mlm, source=replace(mlm.source, name=name_of(mlm.source))),
    )


def _places(bundle: Path) -> dict[str, str]:
    path = private_folder(bundle) / _SOURCES
    return read_record(path, _Sources, FORMAT_VERSION, "Delete it.").places if path.exists() else {}
