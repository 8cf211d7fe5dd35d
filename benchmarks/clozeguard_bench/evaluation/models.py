"""A bundle's models behind the cache."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clozeguard import InputError
from clozeguard.bundle import Bundle
from clozeguard.bundle.manifest import MLM_TOKENIZER, VICTIM_TOKENIZER, Role
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.models import Cloze, Filling, Logits, MaskedModel, Victim
from clozeguard.models.classifier import Answer, Classifier, Encoded, TokenIds
from clozeguard.runtime import GraphSet, Hardware, open_device
from clozeguard_bench.evaluation.cache import QueryCache

# Always asked for, as more refills cost the masked model nothing, and a later sweep may want them.
_FEWEST_REFILLS = 5


class CachedVictim(Victim):
    def __init__(
        self, bundle: Bundle, graphs: GraphSet, cache: QueryCache, role: Role, block: Sequence[str]
    ) -> None:
        super().__init__(bundle, graphs, role, block)
        self._cache, self._with_gradient = cache, role == "gradient" and bundle.has_graph(role)
        # By content, so that bundles which share a model share its answers.
        files = bundle.manifest.files
        graph_files = {name for name in files if name.endswith((".onnx", ".weights"))}
        own = sorted({*graph_files, VICTIM_TOKENIZER} - _mlm_files(bundle))
        self._id = str([self.spec.min_tokens, self.spec.padding_id, *map(files.get, own)])

    def answer(self, readings: Sequence[Encoded], deadline: Deadline = NO_DEADLINE) -> list[Answer]:
        if not self._with_gradient:
            return Classifier.answer(self, readings, deadline)

        def ask(texts: list[str]) -> list[object]:
            answers = Victim.answer(self, list(map(self.read, texts)))
            return [(_finite(each.logits), each.importances) for each in answers]

        model, texts = f"gradient {self._id} {self.spec.max_tokens}", [r.text for r in readings]
        known = self._cache.answers(model, texts, ask)
        return [Answer(np.array(logits, np.float32), importances) for logits, importances in known]

    def _logits(self, rows: list[TokenIds], deadline: Deadline, exact: bool) -> list[Logits]:
        def ask(new: list[TokenIds]) -> list[object]:
            return list(map(_finite, Victim._logits(self, new, deadline, exact)))

        known = self._cache.answers(f"{'label' if exact else 'victim'} {self._id}", rows, ask)
        return [np.array(logits, np.float32) for logits in known]


class CachedMaskedModel(MaskedModel):
    """It keeps no surprisal, which only the guard reads."""

    def __init__(self, bundle: Bundle, graphs: GraphSet, cache: QueryCache, k: int) -> None:
        super().__init__(bundle, graphs, k)
        self._cache = cache
        self._id = str([k, *map(bundle.manifest.files.get, sorted(_mlm_files(bundle)))])

    def refill(self, clozes: Sequence[Cloze], deadline: Deadline = NO_DEADLINE) -> list[Filling]:
        def ask(new: list[Cloze]) -> list[tuple[str, ...]]:
            fillings = MaskedModel.refill(self, new)
            _finite([filling.surprisal for filling in fillings])
            return [filling.refills for filling in fillings]

        known = self._cache.answers(f"mlm {self._id}", clozes, ask)
        return [Filling(tuple(refills), 0.0) for refills in known]


class Models:
    def __init__(
        self,
        bundle: Bundle,
        hardware: Hardware,
        cache: QueryCache,
        k: int,
        block: Sequence[str] = (),
    ) -> None:
        bundle.verify()
        self.bundle, self.cache, self.block = bundle, cache, block
        weights = bundle.weights_of(["label", "victim", "gradient", "mlm"])
        self.graphs = open_device(hardware, bundle.manifest.precision, weights)
        self.victim = CachedVictim(bundle, self.graphs, cache, "label", block)
        self.ranking_victim = CachedVictim(bundle, self.graphs, cache, "gradient", block)
        self.masked_model = CachedMaskedModel(bundle, self.graphs, cache, max(k, _FEWEST_REFILLS))

    def close(self) -> None:
        self.graphs.close()


def _mlm_files(bundle: Bundle) -> set[str]:
    return {name for name in bundle.manifest.files if name.startswith("mlm.")} | {MLM_TOKENIZER}


def _finite(numbers: Any) -> Any:
    if not np.isfinite(numbers).all():
        raise InputError("A model gave NaN or infinity, so this bundle cannot be evaluated.")
    return np.asarray(numbers).tolist()
