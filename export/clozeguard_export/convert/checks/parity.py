"""Checks a bundle, as the engine runs it, against the models that it came from."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from tokenizers.models import WordPiece

from clozeguard.bundle import Bundle
from clozeguard.errors import ExportError
from clozeguard.models import Encoded, MaskedModel, Victim
from clozeguard.models.words import words_in
from clozeguard.paper import top_keywords
from clozeguard.profiles import PROFILES
from clozeguard.runtime import CpuDevice, GraphSet
from clozeguard_export.convert.routes.route import Route
from clozeguard_export.convert.sources.pretrained import Pretrained
from clozeguard_export.convert.sources.samples import PARITY_TEXTS

_SETTINGS = PROFILES["gradmlmd"]
_PAIRS = 4


@dataclass(frozen=True)
class Limit:
    meaning: str
    is_ceiling: bool
    bounds: dict[str, float]

    def allows(self, figure: float, precision: str) -> bool:
        # Written so that NaN passes neither way.
        bound = self.bounds[precision]
        return figure <= bound if self.is_ceiling else figure >= bound

    def describe(self, precision: str) -> str:
        return f"{'at most' if self.is_ceiling else 'at least'} {self.bounds[precision]:g}"


LIMITS = {
    "label_logit_error": Limit(
        "Largest logit error behind the label", True, {"fp32": 1e-3, "fp16": 1e-3, "int8": 1e-3}
    ),
    "refill_logit_error": Limit(
        "Relative logit error on refills", True, {"fp32": 1e-3, "fp16": 0.02, "int8": 0.1}
    ),
    "importance_error": Limit(
        "Relative error of word importance", True, {"fp32": 1e-3, "fp16": 1e-3, "int8": 0.1}
    ),
    # Loose, since words of almost equal importance may swap places harmlessly.
    "keyword_overlap": Limit(
        "Same top 30% of words", False, {"fp32": 0.9, "fp16": 0.9, "int8": 0.7}
    ),
    "top_k_overlap": Limit("Same top 3 refills", False, {"fp32": 0.98, "fp16": 0.9, "int8": 0.75}),
}


def measure_parity(
    bundle: Bundle, victim: Route | None, mlm: Pretrained | None
) -> dict[str, float]:
    """A function has no graph to check, so then it is the masked model's alone."""
    graphs = GraphSet(CpuDevice())
    if victim:
        figures, readings, importances = _measure_classifier(bundle, graphs, victim)
    else:
        readings = [Encoded(text, words_in(text), (0, len(text))) for text in PARITY_TEXTS]
        figures, importances = {}, [[0.0] * len(each.words) for each in readings]
    if mlm is None:
        return figures
    overlaps = _refill_overlaps(bundle, graphs, mlm, readings, importances)
    return {**figures, "top_k_overlap": float(np.mean(list(overlaps)))}


def _measure_classifier(
    bundle: Bundle, graphs: GraphSet, victim: Route
) -> tuple[dict[str, float], list[Encoded], list[list[float]]]:
    """With the texts that it read, and the importance that the original gives their words."""
    engine = Victim(bundle, graphs, "gradient")
    readings = [reading for text in PARITY_TEXTS if (reading := engine.read(text)).words]
    expected = [victim.expect(reading.text) for reading in readings]
    logits = np.stack([each.logits for each in expected])
    if logits.min() >= 0 and np.allclose(logits.sum(axis=1), 1):
        raise ExportError("The classifier gives probabilities. Export it without its last softmax.")

    answers = engine.answer(readings)
    plain = Victim(bundle, graphs).answer(readings)
    labelled = [answers, plain, Victim(bundle, graphs, "states").answer(readings)]
    label_logits = np.array([[answer.logits for answer in each] for each in labelled])
    refill_logits = np.stack(engine.classify([reading.text for reading in readings]))
    figures = {
        "label_logit_error": float(np.abs(label_logits - logits).max()),
        "refill_logit_error": _relative_error(refill_logits, logits),
    }
    if bundle.has_graph("rough"):
        moved = refill_logits - np.stack([answer.logits for answer in plain])
        margins = np.ptp(moved, axis=1) if engine.spec.head == "softmax" else np.abs(moved)
        figures["rounding_error"] = float(margins.max())
    importances = [
        [
            0.0 if norms is None else float(np.linalg.norm(norms[word.tokens]))
            for word in reading.words
        ]
        for reading, (_, norms) in zip(readings, expected, strict=True)
    ]
    if bundle.has_graph("gradient"):
        ours = [answer.importances or [] for answer in answers]
        figures["importance_error"] = _relative_error(*map(np.concatenate, (ours, importances)))
        figures["keyword_overlap"] = float(np.mean(list(map(_keyword_overlap, ours, importances))))
    if engine.spec.reads_pairs:
        pairs = list(zip(PARITY_TEXTS[:_PAIRS], PARITY_TEXTS[-_PAIRS:], strict=True))
        ours_paired = engine.classify_exactly([engine.encode(*pair)[0] for pair in pairs])
        error = np.abs(np.subtract(ours_paired, [victim.expect(*pair).logits for pair in pairs]))
        figures["label_logit_error"] = float(error.max(initial=figures["label_logit_error"]))
        if bundle.manifest.edge:
            on_pairs = float(np.linalg.norm(error) / np.linalg.norm(ours_paired))
            figures["refill_logit_error"] = max(on_pairs, figures["refill_logit_error"])
    if bundle.manifest.edge:
        # Its label is int8's too.
        del figures["label_logit_error"]
    return figures, readings, importances


def check_parity(figures: dict[str, float], precision: str) -> None:
    failures = [
        f"{name} is {figures[name]:.3g} and must be {limit.describe(precision)}"
        for name, limit in LIMITS.items()
        if name in figures and not limit.allows(figures[name], precision)
    ]
    if failures:
        cure = " Try --precision fp32." if precision != "fp32" else ""
        raise ExportError(
            f"The graphs do not match the original models: {'; '.join(failures)}. "
            f"Nothing was written.{cure}"
        )


def _refill_overlaps(
    bundle: Bundle,
    graphs: GraphSet,
    mlm: Pretrained,
    readings: list[Encoded],
    importances: list[list[float]],
) -> Iterator[float]:
    engine, tokenizer = MaskedModel(bundle, graphs, _SETTINGS.k), mlm.tokenizer
    for reading, weights in zip(readings, importances, strict=True):
        contexts = [reading.around(reading.words[i]) for i in top_keywords(weights, _SETTINGS.r)]
        clozes = [engine.mask(before, after) for before, after in contexts]
        for (before, after), cloze, (refills, surprisal) in zip(
            contexts, clozes, engine.refill(clozes), strict=True
        ):
            # The model's own tokenizer places the mask, unless the text needs a window.
            ids = tokenizer(before + tokenizer.mask_token + after).input_ids
            if len(ids) > bundle.manifest.require_mlm().max_tokens:
                ids = list(cloze.ids)
            logits = mlm.model(torch.tensor([ids])).logits[0, ids.index(tokenizer.mask_token_id)]
            best = logits.topk(_SETTINGS.k).indices.tolist()
            expected = {tokenizer.decode([token]).replace(" ", "") for token in best}
            if isinstance(tokenizer.backend_tokenizer.model, WordPiece):
                expected = {piece.removeprefix("##") for piece in expected}
            overlap = len(expected.intersection(refills)) / len(expected)
            yield overlap if math.isfinite(surprisal) else math.nan


def _keyword_overlap(ours: list[float], expected: list[float]) -> float:
    chosen = set(top_keywords(expected, _SETTINGS.r))
    return len(chosen.intersection(top_keywords(ours, _SETTINGS.r))) / len(chosen)


def _relative_error(ours: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(ours - expected) / np.linalg.norm(expected))
