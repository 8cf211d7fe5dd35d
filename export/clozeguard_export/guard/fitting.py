"""Fits the guard's parts by cross-validation.

A text is always judged by a probe and heads that never saw it or its variants, so the heads learn
from probe outputs like those of new texts, and the scores that are kept are fair.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from clozeguard import InputError
from clozeguard.calibration import Evidence, Scored
from clozeguard.cases import Case
from clozeguard.guard import features
from clozeguard.guard.cascade import Cascade
from clozeguard.guard.parts import Gate, GuardParts, Head
from clozeguard.pipeline import GROUP_SIZE
from clozeguard.victim import Answer, Reading, Victim
from clozeguard.words import reason_to_refuse
from clozeguard_export.evidence import (
    FOLDS,
    Pair,
    Progress,
    check_enough_pairs,
    digest,
    usable_pairs,
)
from clozeguard_export.guard import gate as gating
from clozeguard_export.guard.examples import Example, Kind, make_examples
from clozeguard_export.guard.regression import fit_head

_UNDECIDED = Head({}, 0.0)
_CLEARS_ALL = 1.0

Examined = Sequence[tuple[Example, Case]]


def fit_guard(
    cascade: Cascade,
    pairs: Sequence[Pair],
    clean: Sequence[str],
    progress: Progress[Any],
    left_out: Counter[str],
) -> tuple[GuardParts, Evidence]:
    """It has a gate if the cascade was loaded with one, whatever its numbers."""
    check_enough_pairs(pairs)
    labels, samples = _read(cascade.victim, make_examples(pairs, clean), progress)
    pairs = usable_pairs(pairs, labels, left_out)
    check_enough_pairs(pairs)
    examples = make_examples(pairs, [text for text in clean if labels[text] is not None])

    gates: list[Gate | None] = [None] * FOLDS
    final_gate = None
    if cascade.parts.gate:
        untyped = [example for example in examples if example.kind is not Kind.TYPO]
        probes = gating.fit_probes(
            [(each.fold, word) for each in untyped for word in samples[each.original, each.text]]
        )
        clear_all = [gating.make_gate(probe, _UNDECIDED, _CLEARS_ALL) for probe in probes]
        screened = _examine(cascade, clear_all, untyped, progress, "Fitting the gate")
        clearing = gating.fit_clearing(*_table(screened, features.GATE))
        gates = [gating.make_gate(probe, *clearing) for probe in probes]
        final_gate = gating.make_gate(np.mean(probes, axis=0), *clearing)

    examined = [
        (example, case)
        for example, case in _examine(cascade, gates, examples, progress, "Fitting the heads")
        # A typo that changes the label is not harmless.
        if example.kind is not Kind.TYPO or case.detection.label == labels[example.original]
    ]
    return _fit_heads(final_gate, examined), _held_out_evidence(examined)


def _read(
    victim: Victim, examples: Sequence[Example], progress: Progress[Any]
) -> tuple[dict[str, str | None], dict[Pair, list[gating.WordSample]]]:
    """The label of each text that is no typo, and some words of each for the probe."""
    untyped = [example for example in examples if example.kind is not Kind.TYPO]
    labels: dict[str, str | None] = {example.text: None for example in untyped}
    readable = [
        (example, reading)
        for example in untyped
        if not reason_to_refuse(example.text) and (reading := victim.read(example.text)).words
    ]
    answers = progress(_answers(victim, [each for _, each in readable]), len(readable), "Reading")
    samples = {}
    for (example, reading), answer in zip(readable, answers, strict=True):
        if answer.is_finite:
            labels[example.text] = victim.rule.label(answer.logits)
        if answer.word_states is not None:
            words = gating.sample_words(example, reading, answer)
            samples[example.original, example.text] = list(words)
    return labels, samples


def _answers(victim: Victim, readings: Sequence[Reading]) -> Iterator[Answer]:
    for start in range(0, len(readings), GROUP_SIZE):
        yield from victim.answer(readings[start : start + GROUP_SIZE])


def _examine(
    cascade: Cascade,
    gates: Sequence[Gate | None],
    examples: Sequence[Example],
    progress: Progress[Any],
    description: str,
) -> Examined:
    """Run each fold behind its own gate, with heads that never stop a text early."""
    folds = [[each for each in examples if each.fold == fold] for fold in range(FOLDS)]
    cases = chain.from_iterable(
        replace(cascade, parts=GuardParts(gate, _UNDECIDED, _UNDECIDED)).examine(
            example.text for example in fold
        )
        for gate, fold in zip(gates, folds, strict=True)
    )
    examined = zip(chain(*folds), progress(cases, len(examples), description), strict=True)
    return [(example, case) for example, case in examined if case.detection.score is not None]


def _table(examined: Examined, names: Sequence[str]) -> tuple[list[dict[str, float]], list[bool]]:
    """The features of the texts that got far enough to have them, and which are attacks."""
    reached = [(each, case) for each, case in examined if case.features.keys() >= set(names)]
    is_attack = [example.kind is Kind.ATTACK for example, _ in reached]
    if len(set(is_attack)) < 2:
        raise InputError(
            "Too few texts get past the guard's first steps to fit on. "
            "Add attacks that swap or misspell words, and ordinary texts."
        )
    return [case.features for _, case in reached], is_attack


def _fit_heads(gate: Gate | None, examined: Examined) -> GuardParts:
    heads = (features.SPELLING, features.REFILLS)
    return GuardParts(gate, *(fit_head(names, *_table(examined, names)) for names in heads))


def _held_out_evidence(examined: Examined) -> Evidence:
    heads = [
        _fit_heads(None, [pair for pair in examined if pair[0].fold != fold])
        for fold in range(FOLDS)
    ]
    rows: Mapping[Kind, dict[Example, Scored]] = {kind: {} for kind in Kind}
    for example, case in examined:
        found, parts = case.detection, heads[example.fold]
        score = found.score or 0.0
        if case.features.keys() >= set(features.REFILLS):
            score = parts.score_from_spelling(case.features) or parts.refills(case.features)
        row = Scored(digest(example.text), score, str(found.label), found.word_count)
        rows[example.kind][example] = row
    ordinary = {example.text: row for example, row in rows[Kind.ORDINARY].items()}
    attacks = {each: row for each, row in rows[Kind.ATTACK].items() if each.original in ordinary}
    return Evidence(
        originals=[ordinary[example.original] for example in attacks],
        attacks=list(attacks.values()),
        typos=list(rows[Kind.TYPO].values()),
        fitted=list(ordinary.values()),
    )
