"""The calibrations that later ones replaced."""

from pathlib import Path

from clozeguard.bundle.storage import write_whole
from clozeguard.errors import InputError

_FOLDER, _MOST_KEPT = "earlier", 10


def keep_earlier(path: Path) -> None:
    """Call this before replacing it."""
    if path.is_file():
        kept = _kept(path)
        number = int(kept[-1].suffixes[-2][1:]) + 1 if kept else 1
        write_whole(path.parent / _FOLDER / f"{path.stem}.{number:06}.json", path.read_bytes())
        for each in kept[: 1 - _MOST_KEPT]:
            each.unlink()


def restore_earlier(path: Path) -> None:
    if not (kept := _kept(path)):
        raise InputError(f"There is no earlier calibration in {path.parent} to go back to.")
    write_whole(path, kept[-1].read_bytes())
    kept[-1].unlink()


def _kept(path: Path) -> list[Path]:
    return sorted((path.parent / _FOLDER).glob(f"{path.stem}.{'[0-9]' * 6}.json"))
