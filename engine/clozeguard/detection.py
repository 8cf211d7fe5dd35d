"""What the detector says about one text."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, Self

UNCLEAR = "unclear"
"""In a count by language, for the texts that have none."""


def labels_in(label: str) -> tuple[str, ...]:
    """Those that a decision's name may stand for. A label of its own may have a + in it."""
    return (label, *label.split("+"))


class Verdict(StrEnum):
    CLEAN = "clean"
    ADVERSARIAL = "adversarial"
    UNCHECKED = "unchecked"


class Action(StrEnum):
    """What to do with a text, from the mildest up."""

    ALLOW = "allow"
    REVIEW = "review"
    BLOCK = "block"


class Reason(StrEnum):
    """Why a text is unchecked."""

    EMPTY = "empty"
    TOO_LONG = "too_long"
    INVALID_TEXT = "invalid_text"
    UNCALIBRATED = "uncalibrated"
    DEADLINE = "deadline"
    MODEL_ERROR = "model_error"
    NOT_WATCHED = "not_watched"
    SENTENCE_PAIR = "sentence_pair"
    OVER_BUDGET = "over_budget"
    NOT_A_PAIR = "not_a_pair"
    PROBING = "probing"
    TRUNCATED = "truncated"
    UNREAD_LANGUAGE = "unread_language"


class Ranking(StrEnum):
    """What chose the keywords, and so what their importance means."""

    PROBE = "probe"
    """The gate's chance that the word was planted."""
    GRADIENT = "gradient"
    """The norm of the word's gradient."""
    OCCLUSION = "occlusion"
    """The drop in the classifier's margin when the word is left out."""


class Step(StrEnum):
    """What settled a score. The paper's profiles always go as far as the refills."""

    NORMALISED_FORM = "normalised_form"
    GATE = "gate"
    SPELLING = "spelling"
    REFILLS = "refills"
    BLOCKED = "blocked"
    READING = "reading"
    PASSAGE = "passage"
    FEEDBACK = "feedback"


@dataclass(frozen=True)
class Keyword:
    """A word that was masked. `text[start:end]` is the word."""

    word: str
    start: int
    end: int
    importance: float | None
    """See `Ranking`. None at r = 1, where nothing is ranked."""
    refills: tuple[str, ...]
    """In the guard profile, a misspelt word's respelling comes first."""
    refill_labels: tuple[str, ...]
    """The classifier's label for the text with each refill in the word's place."""
    flips: int


@dataclass(frozen=True)
class Queries:
    """Rows sent to each graph."""

    victim: int = 0
    mlm: int = 0
    gradient: int = 0


@dataclass(frozen=True)
class Classification:
    """The classifier's own answer at full precision, for an input that was not examined."""

    probabilities: dict[str, float]
    logits: dict[str, float]
    truncated: bool
    label: str | None = None
    labels: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Detection:
    verdict: Verdict
    reason: Reason | None = None
    label: str | None = None
    """The classifier's decision. Several labels are joined by +."""
    labels: tuple[str, ...] = ()
    """Each label that applies. With a sigmoid head there may be any number."""
    confidence: float | None = None
    probabilities: dict[str, float] = field(default_factory=dict, hash=False)
    logits: dict[str, float] = field(default_factory=dict, hash=False)
    original_label: str | None = None
    """For an adversarial text, the label that it probably had before the attack."""
    score: float | None = None
    threshold: float | None = None
    decided_by: Step | None = None
    ranked_by: Ranking | None = None
    word_count: int = 0
    """The words that the classifier read: n in the score's flips / (n * k)."""
    keywords: tuple[Keyword, ...] = ()
    queries: Queries = Queries()
    truncated: bool = False
    repaired_text: str | None = None
    """The reading, or the passage, that changed the classifier's answer."""
    language: str | None = None
    """Its ISO 639-1 code, or None where that is not clear."""
    unread_language: bool = False
    """Some of it is in a language that this guard cannot read, so it is not called clean."""
    probing: bool = field(default=False, compare=False)
    """Many different near-copies of the text came lately. It changes no verdict."""
    exit_layer: int | None = None
    """Where a shortcut was taken, the layer after which the classifier's numbers were estimated."""
    elapsed_ms: float | None = field(default=None, compare=False)
    """From when the text was taken up, with any wait for a model."""
    second_try: bool = False
    """It respells a post of the same sender's that was stopped. It changes no verdict."""
    action: Action = Action.REVIEW
    explanation: str = ""
    """One plain sentence, for a moderator."""

    def with_fields(self, **fields: Any) -> Self:
        """As `dataclasses.replace`, which would be a twentieth of a cheap classifier's time."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **fields)
        return changed

    def to_dict(self) -> dict[str, Any]:
        """The fields, ready for `json.dumps`."""
        return asdict(self)
