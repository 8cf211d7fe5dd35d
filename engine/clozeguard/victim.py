"""The classifier under guard."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from clozeguard.bundle import VICTIM_TOKENIZER, Bundle
from clozeguard.deadline import NO_DEADLINE, Deadline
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

    def around(self, word: Word) -> tuple[str, str]:
        """The text before and after a word, as far as the classifier reads."""
        start, end = (self.words[0].start, self.words[-1].end) if self.truncated else (0, None)
        return self.text[start : word.start], self.text[word.end : end]


@dataclass(frozen=True)
class Answer:
    """The classifier's output at full precision."""

    logits: NDArray[np.float32]
    importances: list[float] | None
    """One for each word, where words are ranked."""

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.logits).all() and np.isfinite(self.importances or 0).all())

    @property
    def confidence(self) -> float:
        return float(1 / np.exp(self.logits - self.logits.max(), dtype=np.float64).sum())


class Victim:
    def __init__(self, bundle: Bundle, graphs: GraphSet, ranks_words: bool) -> None:
        spec, files = bundle.manifest.victim, bundle.manifest.graphs
        self._labels = spec.labels
        self._tokenizer = bundle.tokenizer(VICTIM_TOKENIZER)
        self._tokenizer.enable_truncation(spec.max_tokens, direction=spec.truncation_side)
        self.refill_graph = graphs.open(bundle.path(files.victim), spec.max_tokens)
        answer_file = files.gradient if ranks_words else files.label
        self.answer_graph = (
            self.refill_graph
            if answer_file == files.victim
            else graphs.open(bundle.path(answer_file), spec.max_tokens, _ANSWER_BATCH_SHARE)
        )

    def read(self, text: str) -> Reading:
        encoding = self._tokenizer.encode(text)
        words = words_read(text, encoding.offsets)
        return Reading(text, tuple(encoding.ids), words, truncated=bool(encoding.overflowing))

    def tokenize(self, text: str) -> TokenIds:
        return tuple(self._tokenizer.encode(text).ids)

    def answer(self, readings: Sequence[Reading], deadline: Deadline = NO_DEADLINE) -> list[Answer]:
        """Classify each text and, in the same run, weigh its words (Eq. 9)."""
        outputs = self.answer_graph.run([reading.ids for reading in readings], deadline)
        return [
            Answer(output["logits"], _by_word(output.get("importance"), reading.words))
            for reading, output in zip(readings, outputs, strict=True)
        ]

    def classify(
        self, rows: Sequence[TokenIds], deadline: Deadline = NO_DEADLINE
    ) -> list[NDArray[np.float32]]:
        """Logits at the bundle's precision."""
        return [output["logits"] for output in self.refill_graph.run(rows, deadline)]

    def label(self, logits: NDArray[np.float32]) -> str:
        return self._labels[int(logits.argmax())]


def _by_word(token_norms: NDArray[np.float32] | None, words: list[Word]) -> list[float] | None:
    if token_norms is None:
        return None
    squares = np.square(token_norms, dtype=np.float64)
    return [float(np.sqrt(squares[word.tokens].sum())) for word in words]
