"""What a function answered when a calibration was made for it."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from clozeguard.bundle.storage import read_record

# Of a probability. Servers in half precision, and other batches, move it by less.
_ROUNDING = 0.02


class Answers(msgspec.Struct, frozen=True):
    texts: list[str]
    probabilities: list[list[float]]

    def changed(self, now: Sequence[Sequence[float]]) -> list[str]:
        """The texts that get another answer."""
        if not self.texts or np.shape(now) != np.shape(self.probabilities):
            return self.texts
        moves = np.abs(np.subtract(now, self.probabilities)).max(axis=1)
        return [text for text, move in zip(self.texts, moves, strict=True) if move > _ROUNDING]

    def differ_from(self, other: "Answers") -> bool:
        """On the texts that both have."""
        theirs = dict(zip(other.texts, other.probabilities, strict=True))
        ours = zip(self.texts, self.probabilities, strict=True)
        return bool(self.changed([theirs.get(text, own) for text, own in ours]))


def answers_beside(folder: Path) -> Answers | None:
    """Up to format 3, a bundle's calibrations shared one file of them."""
    if not (path := folder / "answers.json").exists():
        return None
    return read_record(path, Answers, 1, "Run 'clozeguard protect' again.")
