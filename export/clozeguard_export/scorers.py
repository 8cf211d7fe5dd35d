"""What turns the refills of the paper's profiles into a score."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from itertools import chain
from typing import Any

from clozeguard.calibration import Evidence, Scored
from clozeguard.cli.options import needs_extra
from clozeguard.margin_classifier import MarginClassifier
from clozeguard.pipeline import Pipeline
from clozeguard_export.evidence import (
    FOLDS,
    Pair,
    Progress,
    check_enough_pairs,
    digest,
    folds_by_original,
    usable_pairs,
)


class Scorer(StrEnum):
    FLIPS = "flips"
    MLP = "mlp"
    MLP_SORTED = "mlp-sorted"
    XGBOOST = "xgboost"
    XGBOOST_SORTED = "xgboost-sorted"

    @property
    def is_sorted(self) -> bool:
        return self.endswith("-sorted")


def fit_scorer(
    scorer: Scorer,
    pipeline: Pipeline,
    pairs: Sequence[Pair],
    progress: Progress[Any],
    left_out: Counter[str],
) -> tuple[MarginClassifier, Evidence]:
    """The evidence gives each text the score of a classifier that was fitted without it."""
    with needs_extra("export"):
        from clozeguard_export.margin_learning import fit_margin_classifier

    check_enough_pairs(pairs)
    texts = list(dict.fromkeys(chain(*pairs)))
    cases = dict(zip(texts, progress(pipeline.examine(texts), len(texts), "Scoring"), strict=True))
    found = {text: case.detection for text, case in cases.items()}
    labels = {text: None if each.score is None else each.label for text, each in found.items()}
    pairs = usable_pairs(pairs, labels, left_out)
    check_enough_pairs(pairs)
    margins = {text: cases[text].refill_margins() for text in chain(*pairs)}

    def fit(chosen: Sequence[Pair]) -> MarginClassifier:
        rows = [margins[text] for text in chain(*chosen)]
        return fit_margin_classifier(scorer, rows, [False, True] * len(chosen))

    folds = folds_by_original(pairs)
    without = [fit([pair for pair in pairs if folds[pair[0]] != fold]) for fold in range(FOLDS)]

    def held_out(original: str, text: str) -> Scored:
        score = without[folds[original]](margins[text])
        return Scored(digest(text), score, str(labels[text]), found[text].word_count)

    return fit(pairs), Evidence(
        originals=[held_out(original, original) for original, _ in pairs],
        attacks=[held_out(*pair) for pair in pairs],
        fitted=[held_out(original, original) for original in folds],
    )
