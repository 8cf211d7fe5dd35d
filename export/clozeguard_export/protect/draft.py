"""The copy that a run works on, so that the bundle itself keeps working until the run is done."""

import shutil
from pathlib import Path

from clozeguard.bundle import write_whole
from clozeguard.bundle.calibration import FOLDER
from clozeguard.bundle.feedback import FEEDBACK
from clozeguard.bundle.migrate import changing
from clozeguard.bundle.private import make_private_folder, private_folder
from clozeguard_export.convert.staging import add_missing, holds_a_bundle, staged


class Draft:
    def __init__(self, target: Path) -> None:
        self._target, is_rerun = target, holds_a_bundle(target)
        self._home = make_private_folder(target) / "draft"
        self.folder = self._home / "bundle"
        if is_rerun:
            # A run that an earlier release began has its progress in the bundle.
            with changing(target):
                self._home.mkdir(exist_ok=True)
                if not self.folder.exists():
                    add_missing(target, seed := self._home / "seed")
                    seed.rename(self.folder)

    def catch_up(self) -> None:
        """With what the bundle has been given since the draft was begun."""
        (self.folder / FEEDBACK).unlink(missing_ok=True)
        for path in (self._target / FEEDBACK, *(self._target / FOLDER).glob("*.json")):
            if path.is_file():
                write_whole(self.folder / path.relative_to(self._target), path.read_bytes())

    def install(self) -> None:
        with staged(self._target) as new:
            add_missing(self.folder, new, but=[FEEDBACK])
        for path in private_folder(self.folder).glob("*.*"):
            path.replace(private_folder(self._target) / path.name)

    def discard(self) -> None:
        shutil.rmtree(self._home)
