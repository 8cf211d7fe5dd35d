"""A family is a text with its repeats and near-copies. No split of the traffic parts one."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import chain

import numpy as np

from clozeguard.models import parted, reason_to_refuse
from clozeguard.text.fingerprints import HASHES, Fingerprinter, digest
from clozeguard.text.unicode import letters_of

Family = list[str]

_FINGERPRINT = Fingerprinter(b"")
# Texts are compared if they agree in one band, and alike if they agree in this many hashes.
_BAND, _LEAST_MATCHES = 3, 40
_TOKEN, _VARIES = re.compile("[!-~]+"), re.compile(r"[\d@]|://")


def is_readable(text: str) -> bool:
    return not (reason_to_refuse(text) or reason_to_refuse(parted(text)[0]))


def families_of(texts: Iterable[str]) -> list[Family]:
    """In an order that is random, and the same whatever the order of the texts."""
    by_letters: dict[str, Family] = defaultdict(list)
    for text in sorted(texts, key=digest):
        # Numbers, handles and links are what a template or a retweet changes.
        fixed = _TOKEN.sub(lambda token: "" if _VARIES.search(token[0]) else token[0], text)
        by_letters[letters_of(fixed) or f" {text}"].append(text)
    joined: dict[int, Family] = defaultdict(list)
    for first, family in zip(_first_alike(list(by_letters)), by_letters.values(), strict=True):
        joined[first] += family
    # Hashed again, since a large family's first digest is low.
    return sorted(joined.values(), key=lambda family: digest(digest(family[0])))


def apart_from(texts: Collection[str], others: Collection[str]) -> set[str]:
    """Those texts that are near-copies of none of the others."""
    taken, families = set(others), families_of({*texts, *others}) if texts else []
    return set(chain(*filter(taken.isdisjoint, families)))


def _first_alike(keys: list[str]) -> list[int]:
    """For each, the first that a chain of likenesses joins it to."""
    parents = list(range(len(keys)))

    def root(at: int) -> int:
        while parents[at] != at:
            parents[at] = parents[parents[at]]
            at = parents[at]
        return at

    prints = {at: _FINGERPRINT(key) for at, key in enumerate(keys) if key[0] != " "}
    places = [at for at, own in prints.items() if own is not None]
    table = np.array([prints[at] for at in places], np.uint8).reshape(-1, HASHES)
    for start in range(0, HASHES - _BAND + 1, _BAND):
        bands = table[:, start : start + _BAND] @ 256 ** np.arange(_BAND)
        _, firsts, buckets = np.unique(bands, return_index=True, return_inverse=True)
        for row in np.flatnonzero((table == table[firsts[buckets]]).sum(axis=1) >= _LEAST_MATCHES):
            if (first := firsts[buckets[row]]) != row:
                low, high = sorted([root(places[first]), root(places[row])])
                parents[high] = low
    return list(map(root, range(len(keys))))
