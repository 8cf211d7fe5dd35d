"""The language model that fills in a masked word."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clozeguard.bundle import MLM_TOKENIZER, Bundle
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.errors import InputError
from clozeguard.runtime.graph_set import GraphSet
from clozeguard.words import window

# Text further from a mask than this many characters a token cannot reach its window.
_CHARACTERS_A_TOKEN = 32


class Cloze(NamedTuple):
    """Tokens with one mask."""

    ids: tuple[int, ...]
    mask_position: int


class MaskedModel:
    def __init__(self, bundle: Bundle, graphs: GraphSet, k: int) -> None:
        self._spec = spec = bundle.manifest.mlm
        if k > spec.vocabulary_size:
            raise InputError(f"k is {k}, but the masked model has {spec.vocabulary_size} tokens.")
        self._tokenizer = bundle.tokenizer(MLM_TOKENIZER)
        # A "<mask>" or "</s>" that the user typed is plain text. Ours go in by id.
        self._tokenizer.encode_special_tokens = True
        self._room = spec.max_tokens - len(spec.prefix_ids) - len(spec.suffix_ids) - 1
        path = bundle.path(bundle.manifest.graphs.mlm)
        self.graph = graphs.open(path, spec.max_tokens, constants={"k": k})

    def mask(self, before: str, after: str) -> Cloze:
        spec, reach = self._spec, self._room * _CHARACTERS_A_TOKEN
        before = before.rstrip() if spec.mask_takes_space_before else before
        after = after.lstrip() if spec.mask_takes_space_after else after
        left, right = window(self._encode(before[-reach:]), self._encode(after[:reach]), self._room)
        ids = (*spec.prefix_ids, *left, spec.mask_id, *right, *spec.suffix_ids)
        return Cloze(ids, len(spec.prefix_ids) + len(left))

    def refill(
        self, clozes: Sequence[Cloze], deadline: Deadline = NO_DEADLINE
    ) -> list[tuple[str, ...] | None]:
        """The top k tokens for each mask, or None where the model's output is not finite."""
        outputs = self.graph.run(
            [cloze.ids for cloze in clozes],
            deadline,
            mask_position=[cloze.mask_position for cloze in clozes],
        )
        return [
            tuple(map(self._decode, output["top_ids"].tolist()))
            if np.isfinite(output["top_logits"]).all()
            else None
            for output in outputs
        ]

    def _encode(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def _decode(self, token_id: int) -> str:
        token: str = self._tokenizer.decode([token_id], skip_special_tokens=False)
        return token.replace(" ", "")
