"""A bundle's classifier."""

import re
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from clozeguard.bundle import Bundle
from clozeguard.bundle.manifest import VICTIM_TOKENIZER, Role, Side
from clozeguard.bundle.shortcut import Shortcut
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.detection import Reason
from clozeguard.lazy import lazy
from clozeguard.models import pairs
from clozeguard.models.classifier import Answer, Classifier, Encoded, Query, TokenIds
from clozeguard.models.decisions import Logits, may_stand, rule_for
from clozeguard.models.patches import patch_for
from clozeguard.models.tokens import Tokens, normalised, tokenise
from clozeguard.models.words import Span, reason_to_refuse, words_read
from clozeguard.runtime.batching import RowLayout
from clozeguard.runtime.graph import Graph, GraphSet
from clozeguard.text.tidied import Tidied
from clozeguard.text.unicode import COLOUR_CODE, GARBLED

# The backward pass keeps every layer's activations, so its batches are smaller.
_ANSWER_BATCH_SHARE = 1 / 3
# int8 is trusted with a decision only this many of its errors from the boundary. Export measures
# them on a few texts, and the worst among hundreds is several times theirs.
_SAFE_ERRORS, _UNMEASURED_ERROR = 6, 0.25
# A shorter text is run again whole in little more time than a part of it.
_FEWEST_CACHED_TOKENS = 80


class Victim(Classifier):
    def __init__(
        self,
        bundle: Bundle,
        graphs: GraphSet,
        role: Role = "label",
        block: Collection[str] = (),
        exact: bool = True,
        caches: bool = False,
    ) -> None:
        """`role` is the full-precision graph that answers. Without it, the label's does.

        With `caches`, a long text's answer keeps what `estimate` needs, if the graphs give it.
        """
        # The set closes its graphs when it is collected.
        self.graphs = graphs
        self.spec = spec = bundle.manifest.victim
        self.rule = rule_for(spec, block)
        self.shares_batches = spec.route == "fused" or spec.keeps_rows_apart
        error = _UNMEASURED_ERROR if spec.rounding_error is None else spec.rounding_error
        self._safe_margin = _SAFE_ERRORS * error
        self._tokenizer = bundle.tokenizer(VICTIM_TOKENIZER)
        self._side = spec.truncation_side
        self._normalised = lru_cache(4096)(partial(normalised, self._tokenizer))
        added = [token.content for token in self._tokenizer.get_added_tokens_decoder().values()]
        # Without their capitals and controls, a reader could not tell what the last two were.
        self._never_tidied = re.compile("|".join([*map(re.escape, added), GARBLED, COLOUR_CODE]))
        self.layout = RowLayout(spec.max_tokens, spec.batching, spec.min_tokens, spec.padding_id)
        self.unknown_token = self._special_token("unk")
        self.mask_token = self._special_token("mask") or self.unknown_token
        self._starts_roughly = not exact and role != "gradient" and bundle.has_graph("rough")
        with_states = self._starts_roughly and role == "states"

        def open_graph(own: Role, batch_share: float) -> Graph:
            return graphs.open(
                bundle.graph(own), self.layout, batch_share, None, bundle.weights(own)
            )

        self.refill_graph = open_graph("rough" if with_states else "victim", 1)
        self.answer_graph = open_graph(
            role if bundle.has_graph(role) else "label", _ANSWER_BATCH_SHARE
        )
        self.is_rounded = self.answer_graph is not self.refill_graph
        self.caches = caches and self.answer_graph.takes("cached_positions")

    def text_of(self, given: Any) -> str | Reason:
        if (side := self.spec.guarded_side) is None:
            return super().text_of(given)
        if reason_to_refuse(given) is Reason.SENTENCE_PAIR:
            if not all(isinstance(part, str) for part in given):
                return Reason.INVALID_TEXT
            given = pairs.joined(given[0], given[1], side)
        text = super().text_of(given)
        return text if isinstance(text, Reason) or pairs.parted(text)[1] else Reason.NOT_A_PAIR

    def cutting(self, side: Side | None) -> Self:
        # The same object each time, so that texts which are cut alike share batches.
        return self if side in (None, self._side) else self._cutting_the_other_end

    @lazy
    def _cutting_the_other_end(self) -> Self:
        other = copy(self)
        other._side = "left" if self._side == "right" else "right"
        return other

    def encode(self, text: str, second: str | None = None) -> tuple[TokenIds, bool]:
        tokens = tokenise(self._tokenizer, self.spec, self._side, text, second)
        return tokens.ids, tokens.truncated

    def read(self, text: str) -> Encoded:
        tokens, tail = self._tokens(text), ""
        if self.spec.guarded_side:
            text, tail = pairs.parted(text)
        offsets = tokens.spans(int(self.spec.guarded_side == "second"))
        spans = [(start, end) for start, end in offsets if end > start] or [(0, 0)]
        span = (spans[0][0], spans[-1][1]) if tokens.truncated else (0, len(text))
        words = words_read(text, offsets)
        return Encoded(text, words, span, tokens.truncated, tokens.ids, tail)

    def tidy(
        self, encoded: Encoded, deadline: Deadline = NO_DEADLINE
    ) -> tuple[Tidied, Encoded] | None:
        tidied = Tidied.of(encoded.text, self._normalised, self._never_tidied)
        for each in (tidied, replace(tidied, keeps_spacing=True)):
            if each.text == encoded.text:
                break
            deadline.check()
            if (again := self.read(each.text + encoded.tail)).ids == encoded.ids:
                return each, again
        return None

    def prepare(self, text: Query) -> TokenIds:
        return self._tokens(text).ids if isinstance(text, str) else text

    def without(self, encoded: Encoded, words: Sequence[Span]) -> TokenIds:
        kept = np.ones(len(encoded.ids), bool)
        for word in words:
            kept[word.tokens] = False
        return tuple(np.compress(kept, encoded.ids).tolist())

    def answer(self, batch: Sequence[Encoded], deadline: Deadline = NO_DEADLINE) -> list[Answer]:
        """Classify each text and, in the same run, weigh its words (Eq. 9)."""
        if self.shortcut and any(encoded.may_exit for encoded in batch):
            return self._with_shortcut(self.shortcut, batch, deadline)
        if not self._starts_roughly:
            return self._answers(self.answer_graph, batch, deadline)
        answers = self._answers(self.refill_graph, batch, deadline)
        near = [at for at, each in enumerate(answers) if not self._is_clear(each.logits)]
        again = self._answers(self.answer_graph, [batch[at] for at in near], deadline)
        for at, answer in zip(near, again, strict=True):
            answers[at] = replace(answer, passes=2)
        return answers

    def classify(self, texts: Sequence[Query], deadline: Deadline = NO_DEADLINE) -> list[Logits]:
        """At the bundle's precision."""
        return self._logits(list(map(self.prepare, texts)), deadline, exact=False)

    def classify_exactly(
        self, texts: Sequence[Query], deadline: Deadline = NO_DEADLINE
    ) -> list[Logits]:
        return self._logits(list(map(self.prepare, texts)), deadline, exact=True)

    def estimate(
        self,
        encoded: Encoded,
        answer: Answer,
        variants: Sequence[Query],
        deadline: Deadline = NO_DEADLINE,
    ) -> list[Logits]:
        if answer.cache is None:
            return self.classify(variants, deadline)
        patches = [patch_for(encoded.ids, self.prepare(each)) for each in variants]
        if 2 * sum(len(patch.ids) for patch in patches) > len(patches) * len(encoded.ids):
            return self.classify(variants, deadline)
        outputs = self.refill_graph.run(
            [patch.ids for patch in patches],
            deadline,
            past=answer.cache,
            past_mask=[patch.kept for patch in patches],
            skipped=[patch.skipped for patch in patches],
        )
        return [output["logits"] for output in outputs]

    def summarise(self, text: str) -> tuple[Logits, NDArray[np.float32]]:
        """With what a shortcut's heads would read at each exit."""
        every = np.arange(len(self.spec.exit_layers))
        [output] = self.answer_graph.run([self.prepare(text)], NO_DEADLINE, summarised=every)
        return output["logits"], output["summaries"]

    def _with_shortcut(
        self, shortcut: Shortcut, batch: Sequence[Encoded], deadline: Deadline
    ) -> list[Answer]:
        rows, may_exit = [each.ids for each in batch], [each.may_exit for each in batch]
        outputs = self.answer_graph.run(rows, deadline, may_exit=may_exit, **shortcut.graph_inputs)
        answers, layers = [], self.spec.exit_layers
        for encoded, output in zip(batch, outputs, strict=True):
            if (taken := int(output["exit"])) == len(layers):
                answers.append(Answer(output["logits"]))
                continue
            logits = shortcut.estimates(taken, output["summary"])[1:]
            if may_stand(self.rule, logits):
                answers.append(Answer(logits, exit_layer=layers[taken]))
            else:
                answers.append(Answer(self._logits([encoded.ids], deadline, True)[0], passes=2))
        return answers

    def _answers(self, graph: Graph, batch: Sequence[Encoded], deadline: Deadline) -> list[Answer]:
        def is_cached(encoded: Encoded) -> bool:
            return self.caches and len(encoded.ids) >= _FEWEST_CACHED_TOKENS

        together = iter(graph.run([each.ids for each in batch if not is_cached(each)], deadline))
        answers = []
        for encoded in batch:
            if is_cached(encoded):
                positions = np.arange(len(encoded.ids))
                [output] = graph.run([encoded.ids], deadline, cached_positions=positions)
            else:
                output = next(together)
            cache = output["cache"] if is_cached(encoded) else None
            answer = Answer(output["logits"], cache=cache, by_token=output)
            answers.append(answer.for_words(encoded.words))
        return answers

    def _tokens(self, text: str) -> Tokens:
        side = self.spec.guarded_side
        parts = pairs.in_order(text, side) if side else (text, None)
        return tokenise(self._tokenizer, self.spec, self._side, *parts)

    def _is_clear(self, logits: Logits) -> bool:
        return self.rule.margin(logits, logits) > self._safe_margin

    def _logits(self, rows: list[TokenIds], deadline: Deadline, exact: bool) -> list[Logits]:
        graph = self.answer_graph if exact else self.refill_graph
        return [output["logits"] for output in graph.run(rows, deadline)]

    def _special_token(self, name: str) -> str:
        added = (token.content for token in self._tokenizer.get_added_tokens_decoder().values())
        return next((token for token in added if token.strip("<[]>").lower() == name), "")
