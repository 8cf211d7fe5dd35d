"""MinHashes of a text's runs of letters. Near-copies of a text agree in most of them."""

import hashlib

import numpy as np
from numpy.typing import NDArray

HASHES = 64

# Shorter texts are near-copies of each other by nature.
_FEWEST_LETTERS = 12
# Unrelated long texts share many short runs.
_SHORT_RUN, _LONG_RUN, _LONG_TEXT = 4, 10, 600


def digest(text: str) -> str:
    """What a bundle keeps in place of a text."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:12]


class Fingerprinter:
    def __init__(self, salt: bytes) -> None:
        salts = np.frombuffer(hashlib.shake_256(salt).digest(8 * (HASHES + 1)), np.uint64) | 1
        self._base, self._multipliers = salts[0], salts[1:, None]

    def __call__(self, letters: str) -> NDArray[np.uint8] | None:
        """A byte of each least hash. Two texts agree in about the share of runs that they share."""
        if len(letters) < _FEWEST_LETTERS:
            return None
        codes = np.frombuffer(letters.encode(), np.uint8)
        length = _SHORT_RUN if len(codes) < _LONG_TEXT else _LONG_RUN
        runs = np.zeros(len(codes) - length + 1, np.uint64)
        for offset in range(length):
            runs = (runs + codes[offset : offset + len(runs)]) * self._base
            runs ^= runs >> 32
        least: NDArray[np.uint64] = (self._multipliers * runs).min(axis=1)
        return (least >> 24).astype(np.uint8)
