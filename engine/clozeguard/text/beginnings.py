"""Which words a beginning can become."""

from bisect import bisect_left
from collections.abc import Mapping
from sys import intern

_MOST_REMEMBERED = 80_000
_LAST_CHARACTER = "\U0010ffff"

Entry = tuple[float, str]
"""The cost of the cheapest word that starts so, and the letters that may come next."""


class Beginnings(dict[str, Entry | None]):
    """Each is worked out when it is first looked up, since all of them would fill 60 MB."""

    def __init__(self, costs: Mapping[str, float]) -> None:
        self.words = sorted(costs)
        self._costs = list(map(costs.__getitem__, self.words))
        # Many beginnings have the same entry.
        self._shared: dict[Entry, Entry] = {}

    def __missing__(self, beginning: str) -> Entry | None:
        start, size = bisect_left(self.words, beginning), len(beginning)
        end = bisect_left(self.words, beginning + _LAST_CHARACTER, start)
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
            self._shared.clear()
        entry = None
        if start < end:
            following, at = "", start + (self.words[start] == beginning)
            while at < end:
                following += (letter := self.words[at][size])
                at = bisect_left(self.words, beginning + letter + _LAST_CHARACTER, at, end)
            entry = min(self._costs[start:end]), intern(following)
            entry = self._shared.setdefault(entry, entry)
        self[beginning] = entry
        return entry
