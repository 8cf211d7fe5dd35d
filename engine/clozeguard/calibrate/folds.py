"""Cross-validation. A text, its near-copies and all that is made from them share a fold."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from clozeguard.calibrate.evidence import Pair
from clozeguard.calibrate.families import families_of
from clozeguard.fingerprints import digest
from clozeguard.method import Case, Components, Stage, examine
from clozeguard.progress import with_progress

FOLDS = 5


class ExampleKind(Enum):
    ORDINARY = auto()
    TYPO = auto()
    ATTACK = auto()


@dataclass(frozen=True)
class Example:
    text: str
    original: str
    kind: ExampleKind
    fold: int


def folds_of(pairs: Iterable[Pair], clean: Iterable[str] = ()) -> dict[str, int]:
    attacked = {original for original, _ in pairs}
    families = families_of({*attacked, *clean})
    # The attacked first, so that every fold gets its share of them.
    families.sort(key=lambda family: (attacked.isdisjoint(family), digest(family[0])))
    return {text: index % FOLDS for index, family in enumerate(families) for text in family}


def examine_by_fold(
    examples: Sequence[Example], stages: Sequence[Stage], by_fold: Sequence[Components], task: str
) -> Iterator[tuple[Example, Case]]:
    """Each with its own fold's components."""
    cases = examine((Case(each.text, by_fold[each.fold]) for each in examples), stages)
    return zip(examples, with_progress(cases, len(examples), task), strict=True)
