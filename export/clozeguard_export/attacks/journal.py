"""Keeps each outcome as it comes, so that a run that was killed goes on from there."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class Journal:
    """A line of JSON for each entry."""

    path: Path

    def entries(self, kind: type[Entry]) -> Iterator[Entry]:
        """Those of this kind. A line that a kill cut short is of none, and its work is redone."""
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                yield msgspec.json.decode(line, type=kind)

    def add(self, entry: object) -> None:
        with self.path.open("ab") as file:
            # The break comes first, so that a line which was cut short spoils no other.
            file.write(b"\n" * bool(file.tell()) + msgspec.json.encode(entry))

    def clear(self) -> None:
        self.path.unlink(missing_ok=True)
