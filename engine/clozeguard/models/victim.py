"""A bundle's classifier."""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from clozeguard.bundle import Bundle, Role
from clozeguard.bundle.manifest import VICTIM_TOKENIZER
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.models.classifier import Answer, Classifier, Reading, Text, TokenIds
from clozeguard.models.decisions import Logits, rule_for
from clozeguard.models.words import Word, words_read
from clozeguard.runtime.batching import RowLayout
from clozeguard.runtime.graph import Graph, GraphSet

# The backward pass keeps every layer's activations, so its batches are smaller.
_ANSWER_BATCH_SHARE = 1 / 3
# In logits. Nearer the boundary than this, int8 is not trusted with the label.
_WIDE_MARGIN = 1.5


class Victim(Classifier):
    def __init__(
        self,
        bundle: Bundle,
        graphs: GraphSet,
        role: Role = "label",
        block: Collection[str] = (),
        exact: bool = True,
    ) -> None:
        """`role` is the full-precision graph that answers. Without it, the label's does."""
        # The set closes its graphs when it is collected.
        self.graphs = graphs
        self.spec = spec = bundle.manifest.victim
        self.rule, self.shares_batches = rule_for(spec, block), spec.route == "fused"
        self._labels = rule_for(spec)
        self._tokenizer = bundle.tokenizer(VICTIM_TOKENIZER)
        self._tokenizer.enable_truncation(spec.max_tokens, direction=spec.truncation_side)
        self.layout = RowLayout(spec.max_tokens, spec.batching, spec.min_tokens, spec.padding_id)
        self.unknown_token = self._special_token("unk")
        self.mask_token = self._special_token("mask") or self.unknown_token
        self._starts_roughly = not exact and role != "gradient" and bundle.has_graph("rough")
        with_states = self._starts_roughly and role == "states"
        self.refill_graph = graphs.open(
            bundle.graph("rough" if with_states else "victim"), self.layout
        )
        answering = bundle.graph(role if bundle.has_graph(role) else "label")
        self.answer_graph = graphs.open(answering, self.layout, _ANSWER_BATCH_SHARE)

    @cached_property
    def cutting_the_other_end(self) -> "Victim":
        """The same graphs, keeping the other part of a text that is too long."""
        other = copy(self)
        side = "left" if self.spec.truncation_side == "right" else "right"
        other._tokenizer = Tokenizer.from_str(self._tokenizer.to_str())
        other._tokenizer.enable_truncation(self.spec.max_tokens, direction=side)
        return other

    def encode(self, text: str, second: str | None = None) -> Encoding:
        encoding: Encoding = self._tokenizer.encode(text, second)
        return encoding

    def read(self, text: str) -> Reading:
        encoding = self.encode(text)
        words = words_read(text, encoding.offsets)
        spans = [(start, end) for start, end in encoding.offsets if end > start] or [(0, 0)]
        span = (spans[0][0], spans[-1][1]) if encoding.overflowing else (0, len(text))
        return Reading(text, words, span, bool(encoding.overflowing), tuple(encoding.ids))

    def prepare(self, text: Text) -> TokenIds:
        return tuple(self.encode(text).ids) if isinstance(text, str) else text

    def without(self, reading: Reading, words: Sequence[Word]) -> TokenIds:
        kept = np.ones(len(reading.ids), bool)
        for word in words:
            kept[word.tokens] = False
        return tuple(np.compress(kept, reading.ids).tolist())

    def answer(self, readings: Sequence[Reading], deadline: Deadline = NO_DEADLINE) -> list[Answer]:
        """Classify each text and, in the same run, weigh its words (Eq. 9)."""
        if not self._starts_roughly:
            return _answers(self.answer_graph, readings, deadline)
        answers = _answers(self.refill_graph, readings, deadline)
        near = [at for at, each in enumerate(answers) if not self._is_clear(each.logits)]
        again = _answers(self.answer_graph, [readings[at] for at in near], deadline)
        for at, answer in zip(near, again, strict=True):
            answers[at] = replace(answer, passes=2)
        return answers

    def classify(self, texts: Sequence[Text], deadline: Deadline = NO_DEADLINE) -> list[Logits]:
        """At the bundle's precision."""
        return self._logits(list(map(self.prepare, texts)), deadline, exact=False)

    def classify_exactly(
        self, texts: Sequence[Text], deadline: Deadline = NO_DEADLINE
    ) -> list[Logits]:
        return self._logits(list(map(self.prepare, texts)), deadline, exact=True)

    def _is_clear(self, logits: Logits) -> bool:
        """Of every label, and not only of those that are blocked."""
        return self._labels.margin(logits, logits) > _WIDE_MARGIN

    def _logits(self, rows: list[TokenIds], deadline: Deadline, exact: bool) -> list[Logits]:
        graph = self.answer_graph if exact else self.refill_graph
        return [output["logits"] for output in graph.run(rows, deadline)]

    def _special_token(self, name: str) -> str:
        """Empty where there is none, so that a word replaced with it is left out."""
        added = (token.content for token in self._tokenizer.get_added_tokens_decoder().values())
        return next((token for token in added if token.strip("<[]>").lower() == name), "")


def _answers(graph: Graph, readings: Sequence[Reading], deadline: Deadline) -> list[Answer]:
    outputs = graph.run([reading.ids for reading in readings], deadline)
    return [
        Answer(
            output["logits"],
            _norm_by_word(output.get("importance"), reading.words),
            _mean_by_word(output.get("states"), reading.words),
        )
        for reading, output in zip(readings, outputs, strict=True)
    ]


def _mean_by_word(
    states: NDArray[np.float32] | None, words: list[Word]
) -> NDArray[np.float32] | None:
    if states is None:
        return None
    # Most words are one token, and a mean costs more than the rest of this function.
    own = (states[word.tokens] for word in words)
    return np.array([rows[0] if len(rows) == 1 else rows.mean(axis=0) for rows in own])


def _norm_by_word(token_norms: NDArray[np.float32] | None, words: list[Word]) -> list[float] | None:
    if token_norms is None:
        return None
    squares = np.square(token_norms, dtype=np.float64)
    return [float(np.sqrt(squares[word.tokens].sum())) for word in words]
