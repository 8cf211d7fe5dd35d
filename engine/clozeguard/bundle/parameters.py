"""The fitted parts of a guard, as plain numbers."""

from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from statistics import median_low
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from clozeguard.bundle.margin_classifier import MarginClassifier, sigmoid
from clozeguard.bundle.shortcut import Shortcut
from clozeguard.lazy import lazy
from clozeguard.text.vocabulary import OwnWords
from clozeguard.text.word_lists import ENGLISH

SENTENCE_WORDS = 32
TIE = 1e-9
"""The lead that a tie is given, on the side that its label took."""
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]

ALONE = (
    "disguise", "gain", "lead_over_rival", "fall", "depth", "is_code", "is_stub", "is_plain",
    "is_word", "is_split", "new_words",
)  # fmt: skip
IN_CONTEXT = (*ALONE, "context_gain", "context_lead_over_rival", "fit", "code_fit")
PASSAGE = ("lead",)
LEAST_THRESHOLD = 0.5
"""Where only disguises are sought, no text is accused that is likelier to be innocent."""

SUSPECT_STEPS = 3
WORD_TRAITS = 6
"""What the probe reads of a word, beside any hidden states."""
GATE = ("margin", "oddness", "suspicion", "length", "found")
PLANTED = (*GATE, "planted_oddness", "planted_suspicion", "joint_oddness", "unknown_words")
SUSPECTS = (
    *PLANTED, "typos", "respelling_drop", "swaps", "unknown_swaps", "swap_surprisal", "swap_drop",
    "drop_times_surprisal", "undoing", "preference", "lowest_margin",
)  # fmt: skip
FEATURES = (GATE, PLANTED, *[SUSPECTS] * SUSPECT_STEPS)
"""That each step's head weighs."""


class LogisticHead(msgspec.Struct, frozen=True):
    """A logistic regression."""

    weights: dict[str, float]
    bias: float

    def __call__(self, values: Mapping[str, float]) -> float:
        logit = self.bias + sum(weight * values[name] for name, weight in self.weights.items())
        return sigmoid(logit)

    def check(self, known: tuple[str, ...]) -> None:
        if unknown := self.weights.keys() - known:
            raise ValueError(f"there is no feature {min(unknown)!r} here")


class RepairScore(msgspec.Struct, frozen=True):
    alone: LogisticHead
    """Where there is no masked model."""
    in_context: LogisticHead
    passage: LogisticHead

    def __post_init__(self) -> None:
        self.alone.check(ALONE)
        self.in_context.check(IN_CONTEXT)
        self.passage.check(PASSAGE)


class SwapSearch(msgspec.Struct, frozen=True, dict=True, omit_defaults=True):
    probe: list[float]
    """With `probe_bias`, maps a word's states and traits to the log-odds that it was planted."""
    probe_bias: float
    heads: list[LogisticHead]
    """One for each step."""
    gated: bool = True
    """Without it, no text exits before the masked model has read it."""

    def __post_init__(self) -> None:
        if len(self.heads) != len(FEATURES):
            raise ValueError(f"a swap search has {len(FEATURES)} heads")
        for head, names in zip(self.heads, FEATURES, strict=True):
            head.check(names)

    @property
    def reads_states(self) -> bool:
        return len(self.probe) > WORD_TRAITS

    @lazy
    def probe_weights(self) -> NDArray[np.float32]:
        return np.array(self.probe, np.float32)


class Parameters(msgspec.Struct, frozen=True, kw_only=True):
    """All that a score depends on, beside the bundle and the settings."""

    block: list[str] = []
    words: OwnWords | None = None
    repair_score: RepairScore | None = None
    """The guard has these two, and the paper's profiles have neither."""
    languages: list[str] = msgspec.field(default_factory=lambda: [ENGLISH])
    """That texts are read in. The bundle has a word list for each."""
    swap_search: SwapSearch | None = None
    exit_thresholds: list[Share] = []
    """Under which each step of the swap search clears a text. Without them, none does."""
    swap_weight: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    """It multiplies the search's log-odds, and so sets its share of the false alarms."""
    usual_words: Annotated[int, msgspec.Meta(ge=1)] = SENTENCE_WORDS
    """The search discounts a text that is longer than this, for its many more chances to err."""
    classifier: MarginClassifier | None = None
    """It scores in place of the flip count."""
    shortcut: Shortcut | None = None

    def __post_init__(self) -> None:
        if not self.languages:
            raise ValueError("`languages` is empty")
        if len(self.exit_thresholds) >= len(FEATURES):
            raise ValueError("there are too many `exit_thresholds`")

    @property
    def has_probe(self) -> bool:
        """On the classifier's hidden states."""
        return bool(self.swap_search and self.swap_search.reads_states)


@cache
def installed_repair_score() -> RepairScore:
    """`python -m clozeguard_bench fit-repair-score` makes it. A calibration keeps its own copy."""
    content = files(__package__).joinpath("repair_score.json").read_bytes()
    return msgspec.json.decode(content, type=RepairScore)


@cache
def installed_search() -> SwapSearch:
    """It needs nothing of a classifier but its logits, so it serves one with no fit."""
    content = files(__package__).joinpath("installed_search.json").read_bytes()
    return msgspec.json.decode(content, type=SwapSearch)


def usual_words(word_counts: Iterable[int]) -> int:
    return max(SENTENCE_WORDS, median_low([*word_counts] or [0]))
