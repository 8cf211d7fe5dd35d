"""The texts that a run leaves behind: rows to train on, and checks for later feedback."""

from itertools import chain, islice
from pathlib import Path

from clozeguard import Verdict
from clozeguard.bundle.private import CHECKS, TRAINING_ROWS, Correction, write_rows
from clozeguard_export.measures import gets_through
from clozeguard_export.protect.checking import Checks

_ORDINARY_CHECKS, _ATTACK_CHECKS, _LONGEST_CHECK = 100, 40, 400


def save_rows(folder: Path, checks: Checks) -> int:
    """Return how many there are to train on."""
    wins = {each.adversarial: each for each in chain(*checks.plain.values()) if each.adversarial}
    rows = [
        {"text": text, "label": each.original_label, "original": each.original}
        for text, each in wins.items()
    ]
    write_rows(folder / TRAINING_ROWS, rows)
    ordinary = (
        text
        for text, found in checks.ordinary.items()
        if gets_through(found) and found.verdict is Verdict.CLEAN and len(text) <= _LONGEST_CHECK
    )
    attacks = (text for text in wins if len(text) <= _LONGEST_CHECK)
    stored = [Correction(text, "allow") for text in islice(ordinary, _ORDINARY_CHECKS)]
    stored += [Correction(text, "block") for text in islice(attacks, _ATTACK_CHECKS)]
    write_rows(folder / CHECKS, stored)
    return len(rows)
