"""Fits a calibrator's search for swapped words on attacks: its probe, and then its heads."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from clozeguard.bundle import LogisticHead, Parameters
from clozeguard.bundle.swap_search import FEATURES, WORD_TRAITS, SwapSearch
from clozeguard.calibrate import Calibrator
from clozeguard.calibrate.evidence import Decision, Pair, check_enough_pairs, decision
from clozeguard.calibrate.folds import Example, ExampleKind, examine_by_fold, folds_of
from clozeguard.method import paper
from clozeguard.method.guard.tidy import tidy, tidy_by_asking
from clozeguard_export.fitting.examples import make_examples, usable_examples
from clozeguard_export.fitting.heads import fit_heads
from clozeguard_export.fitting.probe import Probe, WordSample, fit_probes, sample_words

FOR_THE_PROBE = (paper.read, paper.label, tidy, tidy_by_asking)
"""All that the probe learns from."""


def before_fitting(calibrator: Calibrator, gated: bool = True) -> Parameters:
    """They load the models that the fitted guard will need."""
    bundle = calibrator.bundle
    states = bundle.manifest.victim.state_size if gated and bundle.has_graph("states") else 0
    heads = [LogisticHead({}, 0.0)] * len(FEATURES)
    search = SwapSearch([0.0] * ((states or 0) + WORD_TRAITS), 0.0, heads, gated)
    return structs.replace(calibrator.parameters, swap_search=search, swap_weight=1.0, guard=None)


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
        for example, case in examine_by_fold(without_typos, FOR_THE_PROBE, by_fold, "Reading"):
            labels[example.text] = decision(case)
            words[example] = list(sample_words(example, case)) if case.is_open else []
        examples = usable_examples(examples, labels, calibrator.left_out)
        samples = [word for each in examples for word in words.get(each, [])]
        *others, start = (_with_probe(start, probe) for probe in fit_probes(samples))
        by_fold[:] = [replace(by_fold[fold], parameters=own) for fold, own in enumerate(others)]
        calibrator.parameters, calibrator.evidence = fit_heads(examples, by_fold, start, prior)


def _with_probe(own: Parameters, probe: Probe) -> Parameters:
    assert own.swap_search
    search = structs.replace(own.swap_search, probe=probe.weights, probe_bias=probe.bias)
    return structs.replace(own, swap_search=search)
