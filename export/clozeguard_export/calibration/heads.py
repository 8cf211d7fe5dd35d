"""Fits a guard's heads, and scores each text with heads that were fitted on the other folds.

Those heads still learn from probes that saw it. So the scores flatter, and never set the threshold.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from clozeguard import InputError
from clozeguard.bundle import Evidence, Parameters, Scored
from clozeguard.bundle.parameters import FEATURES, LogisticHead, SwapSearch
from clozeguard.guard.case import Case
from clozeguard.guard.components import Components
from clozeguard.guard.swaps import replay
from clozeguard_export.calibration.evidence import decision, scored
from clozeguard_export.calibration.folds import FOLDS, Example, ExampleKind, examine_by_fold
from clozeguard_export.calibration.regression import fit_head

Features = dict[str, float]
Measured = Sequence[tuple[Example, Sequence[Features]]]
"""Each example's features, as they stood at each step."""


def fit_heads(
    examples: Sequence[Example],
    by_fold: Sequence[Components],
    start: Parameters,
    prior: SwapSearch | None = None,
) -> tuple[Parameters, Evidence]:
    """With a `prior`, each head after the gate is the mean of the fitted one and the prior's."""
    labels, cases = {}, {}
    # With heads that know nothing and no exits, every text goes through every step.
    for example, case in examine_by_fold(examples, by_fold, "Fitting the heads"):
        labels[example.text] = decision(case)
        # A typo that changes the label is not harmless. Its original came before it.
        is_fair = example.kind is not ExampleKind.TYPO or decision(case) == labels[example.original]
        if is_fair and case.detection.label is not None:
            # Thousands of texts' hidden states would fill the memory.
            del case.answer
            cases[example] = case
    measured = [
        (each, case.swap_steps)
        for each, case in cases.items()
        if case.swap_steps[len(FEATURES) - 1 :]
    ]
    others = [
        _fit(start, [each for each in measured if each[0].fold != fold], prior)
        for fold in range(FOLDS)
    ]
    rows = {each: _rescored(case, others[each.fold]) for each, case in cases.items()}
    return _fit(start, measured, prior), _evidence(rows)


def _rescored(case: Case, parameters: Parameters) -> Scored:
    case.parameters = parameters
    row = scored(case)
    assert row
    if not row.step_scores:
        return row
    return replace(row, score=replay(row.step_scores, row.word_count, parameters))


def _fit(start: Parameters, measured: Measured, prior: SwapSearch | None) -> Parameters:
    assert start.swap_search
    heads = []
    for step, names in enumerate(FEATURES):
        # A typo that the gate lets on does no harm: it only costs time.
        rows = [each for each in measured if step or each[0].kind is not ExampleKind.TYPO]
        is_attack = [example.kind is ExampleKind.ATTACK for example, _ in rows]
        if len(set(is_attack)) < 2:
            raise InputError(
                "Too few texts get past the guard's first steps to fit on. "
                "Add attacks that swap or misspell words, and ordinary texts that are not blocked."
            )
        head = fit_head(names, [steps[step] for _, steps in rows], is_attack)
        heads.append(_mean(head, prior.heads[step]) if prior and step else head)
    return replace(start, swap_search=replace(start.swap_search, heads=heads))


def _mean(one: LogisticHead, other: LogisticHead) -> LogisticHead:
    weights = {name: (own + other.weights[name]) / 2 for name, own in one.weights.items()}
    return LogisticHead(weights, (one.bias + other.bias) / 2)


def _evidence(every: Mapping[Example, Scored]) -> Evidence:
    rows: Mapping[ExampleKind, dict[Example, Scored]] = {kind: {} for kind in ExampleKind}
    for example, row in every.items():
        rows[example.kind][example] = row
    ordinary = {example.text: row for example, row in rows[ExampleKind.ORDINARY].items()}
    attacks = [each for each in rows[ExampleKind.ATTACK] if each.original in ordinary]
    return Evidence(
        exits=[],
        originals=[ordinary[each.original] for each in attacks],
        attacks=[rows[ExampleKind.ATTACK][each] for each in attacks],
        typos=list(rows[ExampleKind.TYPO].values()),
        fitted=list(ordinary.values()),
    )
