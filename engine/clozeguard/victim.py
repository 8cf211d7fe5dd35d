"""The classifier under guard."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from clozeguard.bundle import VICTIM_TOKENIZER, Bundle, Side
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.decisions import Logits, rule_for
from clozeguard.runtime.batching import RowLayout
from clozeguard.runtime.graph_set import GraphSet
from clozeguard.words import Word, words_read

TokenIds = tuple[int, ...]

# The backward pass keeps every layer's activations, so its batches are smaller.
_ANSWER_BATCH_SHARE = 1 / 3


@dataclass(frozen=True)
class Reading:
    """A text as the classifier reads it."""

    text: str
    ids: TokenIds
    words: list[Word] = field(compare=False)
    truncated: bool
    span: tuple[int, int]
    """The characters that became tokens. It may end inside a word."""

    def around(self, word: Word) -> tuple[str, str]:
        """The text before and after a word, as far as the classifier reads."""
        start, end = (self.words[0].start, self.words[-1].end) if self.truncated else (0, None)
        return self.text[start : word.start], self.text[word.end : end]

    def replacing(self, changes: Iterable[tuple[Word, str]]) -> str:
        """The text with several words changed, as far as the classifier reads."""
        pieces, copied = [], self.words[0].start if self.truncated else 0
        for word, replacement in sorted(changes, key=lambda change: change[0].start):
            pieces += [self.text[copied : word.start], replacement]
            copied = word.end
        return "".join(pieces) + self.text[copied : self.words[-1].end if self.truncated else None]


@dataclass(frozen=True)
class Answer:
    """The classifier's output at full precision."""

    logits: Logits
    importances: list[float] | None
    """One for each word, from the gradient graph."""
    word_states: NDArray[np.float32] | None
    """The mean hidden states of each word's tokens, from the states graph."""

    @property
    def is_finite(self) -> bool:
        outputs = (self.logits, self.importances, self.word_states)
        return all(np.isfinite(output).all() for output in outputs if output is not None)


class Victim:
    def __init__(self, bundle: Bundle, graphs: GraphSet, answer_file: str) -> None:
        """`answer_file` is the full-precision graph that gives the label."""
        spec, files = bundle.manifest.victim, bundle.manifest.graphs
        self.spec, self.rule = spec, rule_for(spec)
        self._tokenizer = bundle.tokenizer(VICTIM_TOKENIZER)
        self._tokenizer.enable_truncation(spec.max_tokens, direction=spec.truncation_side)
        layout = RowLayout(spec.max_tokens, spec.batching, spec.min_tokens, spec.padding_id)
        self.layout = layout
        self.unknown_token = self._special_token("unk")
        self.mask_token = self._special_token("mask") or self.unknown_token
        self.refill_graph = graphs.open(bundle.path(files.victim), layout)
        self.answer_graph = (
            self.refill_graph
            if answer_file == files.victim
            else graphs.open(bundle.path(answer_file), layout, _ANSWER_BATCH_SHARE)
        )

    def encode(self, texts: Sequence[str], side: Side | None = None) -> Encoding:
        """One text or a pair. `side` is the end that is cut off, if not the classifier's own."""
        is_own = side in (None, self.spec.truncation_side)
        tokenizer = self._tokenizer if is_own else self._other_tokenizer
        encoding: Encoding = tokenizer.encode(texts[0], texts[1] if len(texts) > 1 else None)
        return encoding

    def read(self, text: str, side: Side | None = None) -> Reading:
        encoding = self.encode([text], side)
        words = words_read(text, encoding.offsets)
        spans = [(start, end) for start, end in encoding.offsets if end > start] or [(0, 0)]
        span = (spans[0][0], spans[-1][1]) if encoding.overflowing else (0, len(text))
        return Reading(text, tuple(encoding.ids), words, bool(encoding.overflowing), span)

    def tokenize(self, text: str) -> TokenIds:
        return tuple(self._tokenizer.encode(text).ids)

    def answer(self, readings: Sequence[Reading], deadline: Deadline = NO_DEADLINE) -> list[Answer]:
        """Classify each text and, in the same run, weigh its words (Eq. 9)."""
        outputs = self.answer_graph.run([reading.ids for reading in readings], deadline)
        return [
            Answer(
                output["logits"],
                _norm_by_word(output.get("importance"), reading.words),
                _mean_by_word(output.get("states"), reading.words),
            )
            for reading, output in zip(readings, outputs, strict=True)
        ]

    def classify(self, rows: Sequence[TokenIds], deadline: Deadline = NO_DEADLINE) -> list[Logits]:
        """Logits at the bundle's precision."""
        return [output["logits"] for output in self.refill_graph.run(rows, deadline)]

    def classify_exactly(
        self, rows: Sequence[TokenIds], deadline: Deadline = NO_DEADLINE
    ) -> list[Logits]:
        return [output["logits"] for output in self.answer_graph.run(rows, deadline)]

    def by_label(self, values: NDArray[np.floating]) -> dict[str, float]:
        return dict(zip(self.spec.labels, values.tolist(), strict=True))

    @cached_property
    def _other_tokenizer(self) -> Tokenizer:
        tokenizer: Tokenizer = Tokenizer.from_str(self._tokenizer.to_str())
        side = "left" if self.spec.truncation_side == "right" else "right"
        tokenizer.enable_truncation(self.spec.max_tokens, direction=side)
        return tokenizer

    def _special_token(self, name: str) -> str:
        """Empty where there is none, so that a word replaced with it is left out."""
        added = (token.content for token in self._tokenizer.get_added_tokens_decoder().values())
        return next((token for token in added if token.strip("<[]>").lower() == name), "")


def _mean_by_word(
    states: NDArray[np.float32] | None, words: list[Word]
) -> NDArray[np.float32] | None:
    if states is None:
        return None
    return np.stack([states[word.tokens].mean(axis=0) for word in words])


def _norm_by_word(token_norms: NDArray[np.float32] | None, words: list[Word]) -> list[float] | None:
    if token_norms is None:
        return None
    squares = np.square(token_norms, dtype=np.float64)
    return [float(np.sqrt(squares[word.tokens].sum())) for word in words]
