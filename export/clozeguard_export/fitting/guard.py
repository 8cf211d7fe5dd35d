"""Fits a calibrator's guard on attacks: its probe, where it can have one, and then its heads."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from clozeguard.bundle import LogisticHead, Parameters, portable_parts
from clozeguard.bundle.swap_search import MOST_SUSPECTS, WORD_TRAITS, SwapSearch
from clozeguard.calibrate import Calibrator
from clozeguard.calibrate.evidence import Decision, Pair, check_enough_pairs, decision
from clozeguard.calibrate.folds import Example, ExampleKind, examine_by_fold, folds_of
from clozeguard.method import LABELLED, paper
from clozeguard.method.guard.occlusion import occlude_odd_words
from clozeguard.method.guard.tidy import tidy, tidy_by_asking
from clozeguard_export.fitting.examples import make_examples, usable_examples
from clozeguard_export.fitting.heads import fit_heads
from clozeguard_export.fitting.probe import Probe, WordSample, fit_probes, sample_words
from clozeguard_export.fitting.swaps import MOST_SWAPS, make_swaps

WITH_STATES = (paper.read, tidy, paper.label, tidy_by_asking, occlude_odd_words)
"""All that the probe learns from."""


def before_fitting(calibrator: Calibrator, gated: bool = True) -> Parameters:
    """They load the models that the fitted guard will need."""
    bundle, own = calibrator.bundle, calibrator.parameters
    if gated and bundle.shows_states:
        size = (bundle.manifest.victim.state_size or 0) + WORD_TRAITS
        return _with_probe(own, Probe([0.0] * size, 0.0))
    return structs.replace(own, swap_search=None, guard=portable_parts())


def fit_guard(
    calibrator: Calibrator,
    pairs: Sequence[Pair],
    gated: bool = True,
    most_texts: int | None = None,
    most_swaps: int = MOST_SWAPS,
) -> None:
    check_enough_pairs(pairs := calibrator.fit_pairs(pairs))
    start, folds = before_fitting(calibrator, gated), folds_of(pairs, calibrator.fit_texts)
    examples = make_examples(pairs, calibrator.fit_texts[:most_texts], folds)
    labels: dict[str, Decision] = {}
    words: dict[Example, list[WordSample]] = {}

    def read(examples: Sequence[Example], task: str) -> None:
        stages = WITH_STATES if start.swap_search else LABELLED
        for example, case in examine_by_fold(examples, stages, by_fold, task):
            labels[example.text] = decision(case)
            words[example] = (
                list(sample_words(example, case)) if start.swap_search and case.is_open else []
            )

    with calibrator.by_fold(start, folds) as by_fold:
        read([each for each in examples if each.kind is not ExampleKind.TYPO], "Reading")
        examples = usable_examples(examples, labels, calibrator.left_out)
        if start.swap_search:
            read(swaps := make_swaps(examples, by_fold[0], most_swaps), "Reading the swaps")
            samples = [word for each in (*examples, *swaps) for word in words.get(each, [])]
            *others, start = (_with_probe(start, probe) for probe in fit_probes(samples))
            by_fold[:] = [replace(by_fold[fold], parameters=own) for fold, own in enumerate(others)]
        calibrator.parameters, calibrator.evidence = fit_heads(examples, by_fold, start)


def _with_probe(own: Parameters, probe: Probe) -> Parameters:
    search = SwapSearch(*probe, [LogisticHead({}, 0.0)] * (1 + MOST_SUSPECTS))
    return structs.replace(own, swap_search=search, guard=None)
