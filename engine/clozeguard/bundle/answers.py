"""What a function answered when a calibration was made for it."""

from collections.abc import Sequence

import msgspec
import numpy as np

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
