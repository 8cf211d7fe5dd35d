"""The texts that the guard is fitted on, in folds that keep each original's variants together."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import Enum, auto
from itertools import cycle

from clozeguard.calibrate.evidence import Pair, folds_by_original
from clozeguard_export.fitting.typos import add_typos

_TYPO_COUNTS = (1, 1, 1, 2, 2, 3)


class Kind(Enum):
    ORDINARY = auto()
    TYPO = auto()
    ATTACK = auto()


@dataclass(frozen=True)
class Example:
    text: str
    original: str
    kind: Kind
    fold: int

    def planted_words(self) -> list[bool]:
        """For each run of non-whitespace, whether the original lacks it there."""
        words = self.text.split()
        planted = [True] * len(words)
        matcher = SequenceMatcher(None, self.original.split(), words, autojunk=False)
        for _, start, size in matcher.get_matching_blocks():
            planted[start : start + size] = [False] * size
        return planted


def make_examples(pairs: Sequence[Pair], clean: Sequence[str]) -> list[Example]:
    folds = folds_by_original(pairs, clean)
    ordinary = list(folds)
    typos = map(add_typos, ordinary, cycle(_TYPO_COUNTS))
    return [
        *(Example(text, text, Kind.ORDINARY, folds[text]) for text in ordinary),
        *(
            Example(typo, text, Kind.TYPO, folds[text])
            for text, typo in zip(ordinary, typos, strict=True)
            if typo != text
        ),
        *(Example(attack, text, Kind.ATTACK, folds[text]) for text, attack in pairs),
    ]
