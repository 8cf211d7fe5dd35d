"""Fits the guard's parts by cross-validation.

A text is always judged by a probe and heads that never saw it or its variants, so the heads learn
from probe outputs like those of new texts, and the scores that are kept are fair.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from clozeguard import InputError
from clozeguard.bundle import Evidence, guard_parts
from clozeguard.bundle.calibration import Scored
from clozeguard.bundle.guard_parts import Gate, GuardParts
from clozeguard.calibrate.evidence import (
    FOLDS,
    Decision,
    Pair,
    check_enough_pairs,
    decision,
    scored,
    usable_pairs,
)
from clozeguard.loading import with_gate, with_parts
from clozeguard.method import Case, Kit, Stage, examine, examine_texts, paper, rankers
from clozeguard.method.guard import plain_reading, stages
from clozeguard.method.guard.features import weigh_label
from clozeguard.method.profiles import GUARD
from clozeguard.progress import with_progress
from clozeguard_export.fitting import gate as gating
from clozeguard_export.fitting.examples import Example, Kind, make_examples
from clozeguard_export.fitting.regression import fit_head

# The guard's own stages, in its own order: first without those that score, then only those.
_STOPPING_EARLY = (plain_reading.settle_if_sure, stages.score_spelling, stages.score_refills)
_SCORING = [stage for stage in GUARD if stage in _STOPPING_EARLY]
_MEASURING = [stage for stage in GUARD if stage not in _SCORING]

Examined = Sequence[tuple[Example, Case]]


def fit_guard(
    kit: Kit, pairs: Sequence[Pair], clean: Sequence[str], gated: bool, left_out: Counter[str]
) -> tuple[GuardParts, Evidence]:
    """For a gate, the kit's classifier must give hidden states."""
    check_enough_pairs(pairs)
    labels, samples = _read(kit, _untyped(make_examples(pairs, clean)))
    pairs = usable_pairs(pairs, labels, left_out)
    check_enough_pairs(pairs)
    examples = make_examples(pairs, [text for text in clean if labels[text] is not None])
    gate, kits = _fit_gate(kit, _untyped(examples), samples) if gated else (None, [kit] * FOLDS)
    examined = [
        (example, case)
        for example, case in _examine(examples, _MEASURING, kits, "Fitting the heads")
        # A typo that changes the label is not harmless.
        if example.kind is not Kind.TYPO or decision(case) == labels[example.original]
    ]
    return _fit_heads(gate, examined), _held_out_evidence(kit, examined)


def _untyped(examples: Sequence[Example]) -> list[Example]:
    return [example for example in examples if example.kind is not Kind.TYPO]


def _up_to(last: Stage) -> Sequence[Stage]:
    return _MEASURING[: _MEASURING.index(last) + 1]


def _read(
    kit: Kit, examples: Sequence[Example]
) -> tuple[dict[str, Decision], dict[Pair, list[gating.WordSample]]]:
    """The label of each text, and some words of each for the probe."""
    labels, samples = {}, {}
    cases = examine_texts((example.text for example in examples), _up_to(paper.label), kit)
    for example, case in zip(examples, with_progress(cases, len(examples), "Reading"), strict=True):
        labels[example.text] = decision(case)
        if case.is_open and case.answer.word_states is not None:
            words = gating.sample_words(example, case.reading, case.answer)
            samples[example.original, example.text] = list(words)
    return labels, samples


def _fit_gate(
    kit: Kit, examples: Sequence[Example], samples: Mapping[Pair, list[gating.WordSample]]
) -> tuple[Gate, list[Kit]]:
    """The gate to keep, and for each fold a kit with one whose probe never saw it."""
    probes = gating.fit_probes(
        [(each.fold, word) for each in examples for word in samples[each.original, each.text]]
    )
    kits = [
        replace(kit, ranker=partial(rankers.by_probe, *gating.rounded(each))) for each in probes
    ]
    screened = list(_examine(examples, _up_to(weigh_label), kits, "Fitting the gate"))
    clearing = gating.fit_clearing(*_table(screened, guard_parts.GATE))
    *gates, final = (
        Gate(*gating.rounded(probe), *clearing) for probe in [*probes, np.mean(probes, axis=0)]
    )
    return final, [with_gate(kit, gate) for gate in gates]


def _examine(
    examples: Sequence[Example], steps: Sequence[Stage], kits: Sequence[Kit], description: str
) -> Iterator[tuple[Example, Case]]:
    """Each fold with its own kit."""
    folds = [[each for each in examples if each.fold == fold] for fold in range(FOLDS)]
    cases = chain.from_iterable(
        examine_texts([example.text for example in fold], steps, kit)
        for fold, kit in zip(folds, kits, strict=True)
    )
    shown = with_progress(cases, len(examples), description)
    for example, case in zip(chain(*folds), shown, strict=True):
        if case.is_open or case.detection.score is not None:
            # Thousands of texts' hidden states would fill the memory.
            del case.answer
            yield example, case


def _table(examined: Examined, names: Sequence[str]) -> tuple[list[dict[str, float]], list[bool]]:
    """The features of the texts that got far enough to have them, and which are attacks."""
    reached = [(each, case) for each, case in examined if case.features.keys() >= set(names)]
    is_attack = [example.kind is Kind.ATTACK for example, _ in reached]
    if len(set(is_attack)) < 2:
        raise InputError(
            "Too few texts get past the guard's first steps to fit on. "
            "Add attacks that swap or misspell words, and ordinary texts that are not blocked."
        )
    return [case.features for _, case in reached], is_attack


def _fit_heads(gate: Gate | None, examined: Examined) -> GuardParts:
    heads = (guard_parts.SPELLING, guard_parts.REFILLS)
    return GuardParts(gate, *(fit_head(names, *_table(examined, names)) for names in heads))


def _held_out_evidence(kit: Kit, examined: Examined) -> Evidence:
    for fold in range(FOLDS):
        heads = _fit_heads(None, [pair for pair in examined if pair[0].fold != fold])
        own = (case for example, case in examined if example.fold == fold)
        list(examine(own, _SCORING, with_parts(kit, heads)))
    rows: Mapping[Kind, dict[Example, Scored]] = {kind: {} for kind in Kind}
    for example, case in examined:
        if row := scored(case):
            rows[example.kind][example] = row
    ordinary = {example.text: row for example, row in rows[Kind.ORDINARY].items()}
    attacks = {each: row for each, row in rows[Kind.ATTACK].items() if each.original in ordinary}
    return Evidence(
        originals=[ordinary[example.original] for example in attacks],
        attacks=list(attacks.values()),
        typos=list(rows[Kind.TYPO].values()),
        fitted=list(ordinary.values()),
    )
