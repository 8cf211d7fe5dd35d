"""All that the method knows of a classifier: texts in, logits out."""

import math
from abc import ABC, abstractmethod
from asyncio import AbstractEventLoop
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from clozeguard.bundle.manifest import Side, VictimSpec
from clozeguard.bundle.shortcut import Shortcut
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.detection import Reason
from clozeguard.errors import InputError
from clozeguard.models.decisions import Logits, Rule
from clozeguard.models.words import MAX_CHARACTERS, Span, reason_to_refuse, words_in
from clozeguard.text.tidied import Tidied

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

TokenIds = tuple[int, ...]
Query = str | TokenIds
"""A classifier is only ever sent tokens that it made itself."""


@dataclass(frozen=True)
class Encoded:
    """A text as the classifier reads it."""

    text: str
    words: list[Span] = field(compare=False)
    span: tuple[int, int]
    """The characters that it reads. They may end inside a word."""
    truncated: bool = False
    ids: TokenIds = ()
    """Empty where its tokens are not known."""
    tail: str = ""
    """The other text of a pair, which follows every variant of `text`."""
    may_exit: bool = False
    """Whether the classifier may stop early on it, and estimate its logits."""

    @property
    def seen(self) -> str:
        return self.text[slice(*self.span)]

    @property
    def unread(self) -> tuple[str, str]:
        """What lies before the window, and after it."""
        return self.text[: self.span[0]], self.text[self.span[1] :]

    def around(self, word: Span) -> tuple[str, str]:
        """The text before and after a word, as far as the classifier reads."""
        start, end = (self.words[0].start, self.words[-1].end) if self.truncated else (0, None)
        return self.text[start : word.start], self.text[word.end : end]

    def replacing(self, changes: Iterable[tuple[Span, str]]) -> str:
        """The text with several words changed, as far as the classifier reads."""
        pieces, copied = [], self.words[0].start if self.truncated else 0
        for word, replacement in sorted(changes, key=lambda change: change[0].start):
            pieces += [self.text[copied : word.start], replacement]
            copied = word.end
        return "".join(pieces) + self.text[copied : self.words[-1].end if self.truncated else None]


@dataclass(frozen=True)
class Answer:
    """The classifier's output at full precision, with what else it is able to give."""

    logits: Logits
    importances: list[float] | None = None
    """The norm of each word's gradient."""
    word_states: NDArray[np.float32] | None = None
    """The mean hidden states of each word's tokens."""
    passes: int = 1
    cache: NDArray[np.float32] | None = None
    """Each token's keys and values, from which `estimate` prices a change to a long text."""
    by_token: Mapping[str, NDArray[np.float32]] = field(default_factory=dict)
    """The graph's own `importance` and `states`, where it gives them."""
    exit_layer: int | None = None
    """After which the logits were estimated."""

    def for_words(self, words: Sequence[Span]) -> "Answer":
        importances = states = None
        if (norms := self.by_token.get("importance")) is not None:
            squares = np.square(norms, dtype=np.float64)
            importances = [float(np.sqrt(squares[word.tokens].sum())) for word in words]
        if (by_token := self.by_token.get("states")) is not None:
            # Most words are one token, and a mean costs more than the rest of this method.
            own = (by_token[word.tokens] for word in words)
            states = np.array([rows[0] if len(rows) == 1 else rows.mean(axis=0) for rows in own])
        return replace(self, importances=importances, word_states=states)


class Classifier(ABC):
    """It needs only a `rule` and `classify`. Override the rest where it can do better."""

    rule: Rule
    spec: VictimSpec
    shares_batches = False
    """Whether a text is sure to be rounded alike beside any others."""
    is_opaque = False
    """Whether there is nothing to learn of it but by asking."""
    caches = False
    """Whether its answer for a long text has a `cache`."""
    is_rounded = False
    """Whether `classify` may give other logits than `classify_exactly`."""
    shortcut: Shortcut | None = None
    most_queries = math.inf
    """For one text."""
    unknown_token = ""
    """Empty where there is none, so that a word replaced with it is left out."""

    @abstractmethod
    def classify(self, texts: Sequence[Query], deadline: Deadline = NO_DEADLINE) -> list[Logits]:
        """These may be rounded, for speed."""

    def classify_exactly(
        self, texts: Sequence[Query], deadline: Deadline = NO_DEADLINE
    ) -> list[Logits]:
        return self.classify(texts, deadline)

    def answer(self, batch: Sequence[Encoded], deadline: Deadline = NO_DEADLINE) -> list[Answer]:
        texts = [encoded.ids or encoded.text for encoded in batch]
        return list(map(Answer, self.classify_exactly(texts, deadline)))

    def estimate(
        self,
        encoded: Encoded,
        answer: Answer,
        variants: Sequence[Query],
        deadline: Deadline = NO_DEADLINE,
    ) -> list[Logits]:
        """For variants of a text. These may understate a change, for more speed."""
        return self.classify(variants, deadline)

    def is_up(self, deadline: Deadline) -> bool:
        return True

    def await_on(self, loop: "AbstractEventLoop") -> None:  # noqa: B027
        """From that loop's thread. It matters only to a function that is async."""

    def text_of(self, given: Any) -> str | Reason:
        """What is to be examined, or why nothing can be."""
        return reason_to_refuse(given) or str(given)

    def cutting(self, side: Side | None) -> Self:
        """The same classifier, cutting that end off a text that is too long."""
        return self

    def encode(self, text: str, second: str | None = None) -> tuple[Query, bool]:
        """What `classify` is sent for a text or a pair, and whether that was cut."""
        return text, False

    def encode_checked(self, text: str, second: str | None = None) -> tuple[Query, bool]:
        """The same for input that nothing has checked yet."""
        reasons = set(map(reason_to_refuse, [text] if second is None else [text, second]))
        if Reason.TOO_LONG in reasons:
            raise InputError(f"A text may have at most {MAX_CHARACTERS:,} characters.")
        if reasons - {None, Reason.EMPTY}:
            raise InputError("A text must be a string of valid Unicode.")
        if second is not None and not self.spec.reads_pairs:
            raise InputError("This bundle's classifier takes single texts, not pairs.")
        return self.encode(text, second)

    def read(self, text: str) -> Encoded:
        return Encoded(text, words_in(text), (0, len(text)))

    def tidy(
        self, encoded: Encoded, deadline: Deadline = NO_DEADLINE
    ) -> tuple[Tidied, Encoded] | None:
        """The same text without what this classifier is known to ignore, if it has any of that."""
        return None

    def prepare(self, text: Query) -> Query:
        """What `classify` is sent. Of the texts that come out alike, only one is."""
        return text

    def without(self, encoded: Encoded, words: Sequence[Span]) -> Query:
        return " ".join(encoded.replacing((word, "") for word in words).split())
