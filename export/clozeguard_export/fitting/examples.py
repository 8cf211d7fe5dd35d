"""The texts that a guard is fitted on: ordinary ones, the same with typos, and attacks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle

from clozeguard.calibrate import Example, ExampleKind
from clozeguard.calibrate.evidence import Decision, Pair, check_enough_pairs, usable_pairs
from clozeguard_export.attacks.edits import add_typos

# Half of the texts get none. More examples with typos would cost time, and teach no more.
_TYPO_COUNTS = (1, 0, 1, 0, 2, 0, 1, 0, 0, 2, 0, 3)


def make_examples(
    pairs: Sequence[Pair], clean: Sequence[str], folds: Mapping[str, int]
) -> list[Example]:
    ordinary = list(dict.fromkeys([*dict(pairs), *clean]))
    typos = zip(ordinary, map(add_typos, ordinary, cycle(_TYPO_COUNTS)), strict=True)
    made = {
        ExampleKind.ORDINARY: [(text, text) for text in ordinary],
        ExampleKind.TYPO: [(text, typo) for text, typo in typos if typo != text],
        ExampleKind.ATTACK: list(dict.fromkeys(pairs)),
    }
    return [Example(new, old, kind, folds[old]) for kind in made for old, new in made[kind]]


def usable_examples(
    examples: Sequence[Example], labels: Mapping[str, Decision], left_out: Counter[str]
) -> list[Example]:
    """Without the attacks that fool nothing."""
    given = [(each.original, each.text) for each in examples if each.kind is ExampleKind.ATTACK]
    check_enough_pairs(pairs := usable_pairs(given, labels, left_out))
    failed = set(given).difference(pairs)
    readable = (each for each in examples if labels[each.original] is not None)
    return [each for each in readable if (each.original, each.text) not in failed]
