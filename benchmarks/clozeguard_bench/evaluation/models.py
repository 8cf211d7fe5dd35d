"""A bundle's models behind the cache."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from clozeguard import InputError
from clozeguard.bundle import MLM_TOKENIZER, VICTIM_TOKENIZER, Bundle
from clozeguard.decisions import Logits
from clozeguard.loading import Hardware, load_pipeline
from clozeguard.masked_model import Cloze
from clozeguard.profiles import Settings
from clozeguard.victim import Reading, TokenIds, Victim
from clozeguard_bench.evaluation.cache import QueryCache

# Always asked for, as more refills cost the masked model nothing, and a later sweep may want them.
_FEWEST_REFILLS = 5


class Models:
    def __init__(self, bundle: Bundle, hardware: Hardware, cache: QueryCache, k: int) -> None:
        bundle.verify()
        k = max(k, _FEWEST_REFILLS)
        pipeline, self._graphs, self.device_note = load_pipeline(bundle, Settings(0.3, k), hardware)
        self.bundle, self.cache = bundle, cache
        self._ranker, self.masked_model = pipeline.victim, pipeline.masked_model
        self.victim = Victim(bundle, self._graphs, bundle.manifest.graphs.label)
        # By content, so that bundles which share a model share its answers.
        files, spec = bundle.manifest.files, bundle.manifest.victim
        mlm_files = {name for name in files if name.startswith("mlm.")} | {MLM_TOKENIZER}
        victim_files = {name for name in files if name.endswith((".onnx", ".weights"))} - mlm_files
        self._mlm_id = str([k, *(files[name] for name in sorted(mlm_files))])
        digests = [files[name] for name in sorted({*victim_files, VICTIM_TOKENIZER})]
        self._victim_id = str([spec.min_tokens, spec.padding_id, *digests])

    def uncached(self) -> "Models":
        """The same models, knowing no answer yet."""
        fresh = copy(self)
        fresh.cache = QueryCache(None)
        return fresh

    def close(self) -> None:
        self._graphs.close()

    def exact_logits(self, row: TokenIds) -> Logits:
        def ask(rows: list[TokenIds]) -> list[list[float]]:
            return [logits.tolist() for logits in self.victim.classify_exactly(rows)]

        return _finite(*self.cache.answers(f"label {self._victim_id}", [row], ask))

    def logits_and_importances(self, reading: Reading) -> tuple[Logits, list[float]]:
        """From one run of the gradient graph."""

        def ask(_texts: list[str]) -> list[object]:
            [answer] = self._ranker.answer([reading])
            return [(answer.logits.tolist(), answer.importances)]

        model = f"gradient {self._victim_id} {self.victim.spec.max_tokens}"
        [(logits, importances)] = self.cache.answers(model, [reading.text], ask)
        return _finite(logits), importances

    def classify(self, rows: Sequence[TokenIds]) -> list[Logits]:
        def ask(new: list[TokenIds]) -> list[list[float]]:
            return [logits.tolist() for logits in self.victim.classify(new)]

        return list(map(_finite, self.cache.answers(f"victim {self._victim_id}", rows, ask)))

    def refill(self, clozes: Sequence[Cloze]) -> list[list[str]]:
        def ask(new: list[Cloze]) -> list[tuple[str, ...]]:
            fillings = self.masked_model.refill(new)
            _finite([filling.surprisal for filling in fillings])
            return [filling.refills for filling in fillings]

        return self.cache.answers(f"mlm {self._mlm_id}", clozes, ask)


def _finite(numbers: list[float]) -> Logits:
    values = np.array(numbers, np.float32)
    if not np.isfinite(values).all():
        raise InputError("A model gave NaN or infinity, so this bundle cannot be evaluated.")
    return values
