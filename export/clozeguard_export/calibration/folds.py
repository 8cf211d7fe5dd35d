"""Cross-validation. A text, its near-copies and all that is made from them share a fold."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from clozeguard.guard.case import Case, Method
from clozeguard.guard.components import Components
from clozeguard.guard.driver import examine_cases
from clozeguard.progress import with_progress
from clozeguard.text.fingerprints import digest
from clozeguard_export.calibration.families import families_of
from clozeguard_export.measures import Pair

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
    examples: Sequence[Example],
    by_fold: Sequence[Components],
    task: str,
    method: Method | None = None,
) -> Iterator[tuple[Example, Case]]:
    """Each with its own fold's components."""
    cases = examine_cases((Case(each.text, by_fold[each.fold]) for each in examples), method)
    return zip(examples, with_progress(cases, len(examples), task), strict=True)
