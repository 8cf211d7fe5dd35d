"""MinHashes of a text's runs of letters. Near-copies of a text agree in most of them."""

import hashlib
import re
import unicodedata

import numpy as np
import regex
from anyascii import anyascii
from numpy.typing import NDArray

HASHES = 64

# Shorter texts are near-copies of each other by nature.
_FEWEST_LETTERS = 12
# Unrelated long texts share many short runs.
_SHORT_RUN, _LONG_RUN, _LONG_TEXT = 4, 10, 600
# Of each end of a text.
_CHARACTERS_READ = 2000
_NOT_A_LETTER = re.compile("[^a-z0-9]+")
# A picture is no letter, though each has a long name.
_NOT_READ = regex.compile(
    r"[[^\p{L}\p{N}\p{Sc}\p{Alphabetic}\p{Regional_Indicator}@!|+]\p{Default_Ignorable_Code_Point}]+"
    r"|[!|+]++(?![\p{L}\d])",
    regex.V1,
)
_EMOJI_NAME = re.compile(r":(?:regional_indicator_)?(\w)\w*:")
# 1 stands for both i and l, so those are one letter here.
_LEET = str.maketrans("0134578@$!|+l", "oieastbasiiti")


def digest(text: str) -> str:
    """What a bundle keeps in place of a text."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:12]


def letters_of(text: str) -> str:
    """So that case, spacing, look-alikes and invisible characters make no text new."""
    text = _NOT_READ.sub("", text if text.isascii() else unicodedata.normalize("NFC", text))
    if len(text) > 2 * _CHARACTERS_READ:
        text = text[:_CHARACTERS_READ] + text[-_CHARACTERS_READ:]
    plain = text if text.isascii() else _EMOJI_NAME.sub(r"\1", anyascii(text))
    return _NOT_A_LETTER.sub("", plain.lower().translate(_LEET))[: 2 * _CHARACTERS_READ]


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
