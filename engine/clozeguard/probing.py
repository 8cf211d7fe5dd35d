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

from clozeguard.errors import InputError
from clozeguard.fingerprints import HASHES, Fingerprinter, letters_of
from clozeguard.forks import ForkSafeLock
from clozeguard.models.spelling.languages import is_common_somewhere

_LEAST_MATCHES = 26
# So many sketches are compared at once, which fits a CPU's cache.
_BLOCK = 4096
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
        self._sketches = np.full((HASHES, capacity), 0, np.uint8)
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
        with self._lock:
            now, used = time.monotonic(), slice(self._count)
            is_recent = self._times[used] > now - self._seconds
            repeats = np.flatnonzero((self._identities[used] == np.uint64(identity)) & is_recent)
            if len(repeats):
                return bool(self._answers[repeats[0]])
            matches = np.zeros(len(is_recent), np.uint8)
            for at in range(0, len(matches), _BLOCK):
                same = self._sketches[:, used][:, at : at + _BLOCK] == sketch[:, None]
                same.view(np.uint8).sum(axis=0, dtype=np.uint8, out=matches[at : at + _BLOCK])
            is_probing = np.count_nonzero((matches >= _LEAST_MATCHES) & is_recent) >= self._copies
            at, self._count = self._count % len(self._times), self._count + 1
            self._sketches[:, at], self._identities[at] = sketch, identity
            self._times[at], self._answers[at] = now, is_probing
        return bool(is_probing)


def _is_stock_phrase(text: str) -> bool:
    """A few common words, plainly written. Many people send those, each a little otherwise."""
    if len(text) > _LONGEST_STOCK_PHRASE:
        return False
    matches = list(map(_PLAIN_WORD.fullmatch, text.lower().replace("\u2019", "'").split()))
    words = [each[1] for each in matches if each and each[1]]
    return (
        all(matches)
        and len(words) <= _MOST_STOCK_WORDS
        and all(len(word) == 2 or is_common_somewhere(word) for word in words)
    )
