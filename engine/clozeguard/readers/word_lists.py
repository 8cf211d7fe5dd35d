"""A deployer's own words and names."""

import re
from pathlib import Path

from clozeguard.errors import InputError
from clozeguard.readers.records import all_good, read_records

LONGEST_WORD = 40


def read_words(path: Path, column: str) -> list[str]:
    """One or more a line, parted by spaces, commas or semicolons."""
    lines = (record.texts[0] for record in all_good(path, read_records(path, (column,))))
    words = {word for line in lines for word in re.findall(r"[^\s,;]+", line.lower())}
    if (longest := max(map(len, words), default=0)) > LONGEST_WORD:
        raise InputError(
            f"{path} has a word of {longest} characters, and {LONGEST_WORD} is the most."
        )
    return sorted(words)
