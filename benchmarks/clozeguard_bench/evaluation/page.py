"""An evaluation as one HTML page that needs no other file."""

from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from clozeguard_bench.evaluation import tables
from clozeguard_bench.evaluation.charts import charts
from clozeguard_bench.evaluation.measures import held_out_thresholds
from clozeguard_bench.evaluation.run import Evaluation
from clozeguard_bench.evaluation.texts import POOLED
from clozeguard_export.pages import edits, render

_SAMPLES = 8


def render_page(evaluation: Evaluation) -> str:
    result = evaluation.result
    # The last is the guard, where it was run.
    shown = list(evaluation.scored)[-1]
    return render(
        Path(__file__).with_suffix(".html"),
        result=result,
        tables=tables,
        pooled=POOLED,
        charts=[(title, Markup(svg)) for title, svg in charts(result, evaluation.scored)],
        shown=shown,
        samples=_samples(evaluation, shown),
    )


def _samples(evaluation: Evaluation, detector: str) -> list[dict[str, Any]]:
    """Evenly from the highest score to the lowest, so that misses are shown too."""
    scores, texts = evaluation.scored[detector].pairs[POOLED], evaluation.texts
    pairs, cuts = texts.every_pair, held_out_thresholds(scores)
    ranked = np.argsort(-scores.attacks, kind="stable")
    chosen = ranked[np.unique(np.linspace(0, len(ranked) - 1, _SAMPLES).round().astype(int))]
    return [
        {
            "edits": edits(*pairs[index]),
            "repair": evaluation.repairs.get(pairs[index][1]),
            "labels": [texts.labels[text] for text in pairs[index]],
            "scores": [
                0.0 if pairs[index][0] in texts.blocked else scores.originals[index],
                scores.attacks[index],
            ],
            "caught": None if cuts is None else bool(scores.attacks[index] > cuts[index]),
        }
        for index in chosen
    ]
