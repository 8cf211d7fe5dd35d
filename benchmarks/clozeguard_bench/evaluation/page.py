"""An evaluation as one HTML page that needs no other file."""

from difflib import SequenceMatcher
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from clozeguard.escapes import printable
from clozeguard_bench.evaluation import tables
from clozeguard_bench.evaluation.charts import charts
from clozeguard_bench.evaluation.measures import held_out_thresholds
from clozeguard_bench.evaluation.run import Evaluation
from clozeguard_bench.evaluation.texts import POOLED

_SAMPLES = 8
_MOST_SAMPLE_WORDS = 120


def render_page(evaluation: Evaluation) -> str:
    result = evaluation.result
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["printable"] = printable
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    # The last is the guard, where it was run.
    shown = list(evaluation.scored)[-1]
    return environment.from_string(template).render(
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
            "edits": _edits(*pairs[index]),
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


def _edits(original: str, attack: str) -> list[tuple[str, str]]:
    """Stretches of the original, each with what the attack has there."""
    before, after = (text.split()[:_MOST_SAMPLE_WORDS] for text in (original, attack))
    stretches = [
        (" ".join(before[start:end]), " ".join(after[new_start:new_end]))
        for _, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes()
    ]
    return stretches + [("…", "…")] * (len(attack.split()) > _MOST_SAMPLE_WORDS)
