"""Fits a calibrator's search for swapped words on attacks: its probe, and then its heads."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle

from msgspec import structs

from clozeguard.bundle import Parameters
from clozeguard.bundle.parameters import FEATURES, WORD_TRAITS, LogisticHead, SwapSearch
from clozeguard.guard.asks import Work
from clozeguard.guard.case import Case
from clozeguard.guard.label import label
from clozeguard.guard.split import tidy, tidy_by_asking
from clozeguard_export.attacks.edits import add_typos
from clozeguard_export.calibration.calibrator import Calibrator
from clozeguard_export.calibration.evidence import (
    Decision,
    check_enough_pairs,
    decision,
    usable_pairs,
)
from clozeguard_export.calibration.folds import Example, ExampleKind, examine_by_fold, folds_of
from clozeguard_export.calibration.heads import fit_heads
from clozeguard_export.calibration.probe import Probe, WordSample, fit_probes, sample_words
from clozeguard_export.measures import Pair

# Half of the texts get none. More examples with typos would cost time, and teach no more.
_TYPO_COUNTS = (1, 0, 1, 0, 2, 0, 1, 0, 0, 2, 0, 3)


def for_the_probe(case: Case) -> Work[None]:
    """All that the probe learns from."""
    yield from label(case)
    yield from tidy_by_asking(case)
    tidy(case, case.deadline)


def before_fitting(calibrator: Calibrator, gated: bool = True) -> Parameters:
    """They load the models that the fitted guard will need."""
    bundle = calibrator.bundle
    states = bundle.manifest.victim.state_size if gated and bundle.has_graph("states") else 0
    heads = [LogisticHead({}, 0.0)] * len(FEATURES)
    search = SwapSearch([0.0] * ((states or 0) + WORD_TRAITS), 0.0, heads, gated)
    return structs.replace(calibrator.parameters, swap_search=search, swap_weight=1.0)


def fit_guard(
    calibrator: Calibrator,
    pairs: Sequence[Pair],
    gated: bool = True,
    most_texts: int | None = None,
    prior: SwapSearch | None = None,
) -> None:
    check_enough_pairs(pairs := calibrator.fit_pairs(pairs))
    start, folds = before_fitting(calibrator, gated), folds_of(pairs, calibrator.fit_texts)
    examples = make_examples(pairs, calibrator.fit_texts[:most_texts], folds)
    labels: dict[str, Decision] = {}
    words: dict[Example, list[WordSample]] = {}
    with calibrator.by_fold(start, folds) as by_fold:
        without_typos = [each for each in examples if each.kind is not ExampleKind.TYPO]
        for example, case in examine_by_fold(without_typos, by_fold, "Reading", for_the_probe):
            labels[example.text] = decision(case)
            words[example] = (
                list(sample_words(example, case)) if case.detection.reason is None else []
            )
        examples = usable_examples(examples, labels, calibrator.left_out)
        samples = [word for each in examples for word in words.get(each, [])]
        *others, start = (_with_probe(start, probe) for probe in fit_probes(samples))
        by_fold[:] = [replace(by_fold[fold], parameters=own) for fold, own in enumerate(others)]
        calibrator.parameters, calibrator.evidence = fit_heads(examples, by_fold, start, prior)


def _with_probe(own: Parameters, probe: Probe) -> Parameters:
    assert own.swap_search
    search = structs.replace(own.swap_search, probe=probe.weights, probe_bias=probe.bias)
    return structs.replace(own, swap_search=search)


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
