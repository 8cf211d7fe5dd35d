"""Notices many different near-copies of one text, which is what an adaptive attack sends.

After Blacklight (Li et al. 2022). It keeps a MinHash of each recent text's runs of letters, under a
salt that never leaves the process. The tables have a fixed size, and every search reads them whole,
so no input can make one slow.
"""

import hashlib
import secrets
import time
from enum import StrEnum

import numpy as np
import regex
from numpy.typing import NDArray

from clozeguard.errors import InputError
from clozeguard.forks import ForkSafeLock
from clozeguard.text.fingerprints import HASHES, Fingerprinter
from clozeguard.text.language import is_common_somewhere
from clozeguard.text.unicode import letters_of, with_straight_apostrophes

_LEAST_MATCHES = 26
# A sketch is kept as one word for each bit of its hashes. These few rule out nearly every text.
_BITS, _FIRST_BITS = 8, 2
_MOST_STOCK_WORDS, _LONGEST_STOCK_PHRASE = 7, 120
_PLAIN_WORD = regex.compile(r"[^\w@$*]*(\p{L}+(?:'\p{L}+)?)?[^\p{L}\d\p{Cf}]*")


class OnProbing(StrEnum):
    FLAG = "flag"
    REFUSE = "refuse"
    OFF = "off"


class ProbingWatch:
    """Any number of threads may share it."""

    def __init__(self, copies: int = 8, capacity: int = 65_536, seconds: float = 3600) -> None:
        """A text is probing if `copies` others like it are among the last `capacity` texts,
        and came within `seconds`."""
        if min(copies, capacity) < 1 or not seconds > 0:
            raise InputError("copies, capacity and seconds must each be above 0.")
        self._copies, self._seconds, self._key = copies, seconds, secrets.token_bytes(16)
        self._fingerprint = Fingerprinter(secrets.token_bytes(32))
        # Filled now, so that memory does not creep up as they come into use.
        self._sketches = np.full((_BITS, capacity), 0, np.uint64)
        self._identities = np.full(capacity, 0, np.uint64)
        self._times = np.full(capacity, -np.inf)
        self._answers = np.full(capacity, False)
        self._count, self._lock = 0, ForkSafeLock()

    def sees(self, text: str) -> bool:
        """Remember a text, and say if it is probing. An exact repeat gets its first answer."""
        if _is_stock_phrase(text) or (sketch := self._fingerprint(letters_of(text))) is None:
            return False
        content = text.encode(errors="surrogatepass")
        identity = int.from_bytes(hashlib.blake2b(content, digest_size=8, key=self._key).digest())
        bits = np.unpackbits(sketch[None], axis=0)
        own = np.packbits(bits, axis=1).view(np.uint64)
        with self._lock:
            now, first = time.monotonic(), slice(_FIRST_BITS)
            near = np.flatnonzero(_are_alike(self._sketches[first, : self._count], own[first]))
            if len(near):
                near = near[_are_alike(self._sketches[:, near], own)]
                near = near[self._times[near] > now - self._seconds]
                for repeat in near[self._identities[near] == np.uint64(identity)]:
                    return bool(self._answers[repeat])
            is_probing = len(near) >= self._copies
            at, self._count = self._count % len(self._times), self._count + 1
            self._sketches[:, at], self._identities[at] = own[:, 0], identity
            self._times[at], self._answers[at] = now, is_probing
        return is_probing


def _are_alike(sketches: NDArray[np.uint64], own: NDArray[np.uint64]) -> NDArray[np.bool_]:
    differing: NDArray[np.uint64] = np.bitwise_or.reduce(sketches ^ own)
    return np.less_equal(np.bitwise_count(differing), HASHES - _LEAST_MATCHES, dtype=bool)


def _is_stock_phrase(text: str) -> bool:
    """A few common words, plainly written. Many people send those, each a little otherwise."""
    if len(text) > _LONGEST_STOCK_PHRASE:
        return False
    matches = list(map(_PLAIN_WORD.fullmatch, with_straight_apostrophes(text.lower()).split()))
    words = [each[1] for each in matches if each and each[1]]
    return (
        all(matches)
        and len(words) <= _MOST_STOCK_WORDS
        and all(len(word) == 2 or is_common_somewhere(word) for word in words)
    )
