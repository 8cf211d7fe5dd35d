"""What a stage works on: one text, and all that is learnt of it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from clozeguard.bundle.word_list import has_word_list
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.detection import Detection, Queries, Step, Verdict
from clozeguard.method.asks import Ask, OverBudgetError, Work, require_finite
from clozeguard.method.components import Components
from clozeguard.models import (
    MAX_CHARACTERS,
    Answer,
    Cloze,
    Filling,
    Identified,
    Logits,
    Reading,
    Text,
    Vocabulary,
    Word,
)
from clozeguard.models.spelling.reader import Searches
from clozeguard.models.tidying import Tidied

MOST_TOKENS = 32_768
"""That the guard spends on variants of one text, and on judging its repairs."""

# An estimate may show only this share of a change, and is off by up to this many logits.
_LEAST_SHARE_SHOWN, _ESTIMATE_ERROR = 1 / 3, 0.1
_PATCHES_A_ROW = 4

Input = str | Sequence[str]
"""A text, or the two of a pair."""
Stage = Callable[["Case"], Work[None] | None]


@dataclass
class Suspect:
    """A keyword."""

    word: Word
    text: str
    importance: float | None
    refills: list[tuple[str, Logits]] = field(default_factory=list)
    """Each with the classifier's answer for the text that has it in the word's place."""
    respelling: tuple[str, Logits] | None = None


class Finding(NamedTuple):
    """Another text for the same message, which the classifier answers otherwise."""

    score: float
    step: Step
    text: str
    logits: Logits
    mended: Sequence[tuple[Word, str]] = ()
    """The words that it writes otherwise, where no suspect stands for them."""
    written: Sequence[str] = ()
    """The stretches that it repairs, where those are known."""


class Case:
    """It is unchecked until a stage decides it."""

    reading: Reading
    answer: Answer
    own_logits: Logits
    identified: Identified

    def __init__(
        self, text: Input, components: Components, deadline: Deadline = NO_DEADLINE
    ) -> None:
        self.given, self._limit = text, deadline
        self.deadline = Deadline()
        """It has no end until the label is known, which no deadline may cost the caller."""
        self.text = text if isinstance(text, str) else ""
        """As it is examined. A pair gets its own when it is read."""
        self.written = self.text
        self.tidied: Tidied | None = None
        """How `text` came from `written`, where they differ."""
        self.classifier, self.rule = components.classifier, components.classifier.rule
        self.components, self.settings = components, components.settings
        self.parameters = components.parameters
        threshold = components.threshold_in_force
        self.detection = Detection(verdict=Verdict.UNCHECKED, threshold=threshold)
        self.suspects: list[Suspect] = []
        self.clozes: list[Cloze] = []
        self.fillings: list[Filling] = []
        self.plain = ""
        """The likeliest reading of what the classifier saw."""
        self.as_taught = ""
        """The whole text with the words that moderators taught read as they said, if it has any."""
        self.finding: Finding | None = None
        self.explained: frozenset[int] = frozenset()
        """Where the words start that look odd for a harmless reason."""
        self.read_as: dict[int, str] = {}
        """By where they start, the plain forms of the other words that look odd."""
        self.probe_logits: dict[int, float] = {}
        """By their places, the log-odds that each of the unexplained words was planted."""
        self.features: dict[str, float] = {}
        self.judged: list[tuple[str, dict[str, float]]] = []
        """Each repair and passage that was scored, with its features."""
        self.step_scores: list[float] = []
        """The score after each step of a swap search."""
        self.logits: dict[Text, Logits] = {}
        """The classifier's answer for the text, and for each variant that it was asked about."""
        self.searches = Searches()
        self.is_cut_short = False
        """A budget ran out, so it cannot be called clean."""
        self.unread_passage: tuple[str, Logits] | None = None
        """One past the classifier's window, which its label does not speak for."""
        self.ignored_ends = False, False
        """Whether a function answers the same without the text's start, and without its end."""
        self._rounded: set[Text] = set()
        # The paper's profiles are defined by their queries, which the window bounds.
        self._tokens_left = MOST_TOKENS if self.settings.score == "guard" else math.inf

    @property
    def is_open(self) -> bool:
        return self.detection.reason is None and self.detection.score is None

    @property
    def vocabulary(self) -> Vocabulary:
        """Of the likeliest language that the guard reads."""
        vocabularies = self.components.vocabularies
        return vocabularies[next(iter(self.identified.possible or vocabularies))]

    @property
    def holds_cache(self) -> bool:
        return hasattr(self, "answer") and self.answer.cache is not None

    @property
    def guarded_text(self) -> str:
        """As it was given, or empty if it will be refused. Of a pair, the side that is examined."""
        text, side = self.given, self.classifier.spec.guarded_side
        if side and isinstance(text, tuple | list) and len(text) == 2:
            text = text[side == "second"]
        return text if isinstance(text, str) and len(text) <= MAX_CHARACTERS else ""

    def start_deadline(self) -> None:
        self.deadline.bring_forward(self._limit)

    def classify(self, variants: Iterable[Text], exact: bool = False) -> Work[list[Logits]]:
        """A variant that gives back the input, or one seen before, costs no query."""
        prepared = list(map(self._prepared, variants))
        yield from self._ask(prepared, exact)
        return [self.logits[each] for each in prepared]

    def screen(self, variants: Iterable[str]) -> Work[list[Logits]]:
        """Like `classify`. But of a long text, only the variants that may flip are run whole."""
        prepared = list(map(self._prepared, variants))
        unseen = [each for each in dict.fromkeys(prepared) if each not in self.logits]
        harmless: dict[Text, Logits] = {}
        if unseen and self.holds_cache:
            self.spend(sum(map(len, unseen)) // _PATCHES_A_ROW)
            estimates = yield Ask(self._estimate, unseen, shared=False)
            self.count(victim=len(unseen))
            require_finite("classifier", *estimates)
            least = (1 - _LEAST_SHARE_SHOWN) * self.margin(self.own_logits) + _ESTIMATE_ERROR
            pairs = zip(unseen, estimates, strict=True)
            harmless = {each: logits for each, logits in pairs if self.margin(logits) > least}
        yield from self._ask([each for each in prepared if each not in harmless], exact=False)
        return [harmless[each] if each in harmless else self.logits[each] for each in prepared]

    def _ask(self, prepared: list[Text], exact: bool) -> Work[None]:
        classifier = self.classifier
        known = self.logits.keys() - self._rounded if exact else self.logits
        if unseen := [each for each in dict.fromkeys(prepared) if each not in known]:
            self.spend(sum(len(each) for each in unseen if not isinstance(each, str)))
            if self.detection.queries.victim + len(unseen) > classifier.most_queries:
                raise OverBudgetError
            model = classifier.classify_exactly if exact else classifier.classify
            answers = yield Ask(model, unseen, classifier.shares_batches)
            self.count(victim=len(unseen))
            require_finite("classifier", *answers)
            self.logits.update(zip(unseen, answers, strict=True))
            (self._rounded.difference_update if exact else self._rounded.update)(unseen)

    def _estimate(self, variants: list[Text], deadline: Deadline) -> list[Logits]:
        return self.classifier.estimate(self.reading, self.answer, variants, deadline)

    def _prepared(self, variant: Text) -> Text:
        self.deadline.check()
        whole = variant + self.reading.tail if isinstance(variant, str) else variant
        return self.classifier.prepare(whole)

    def spend(self, tokens: int) -> None:
        self._tokens_left -= tokens
        if self._tokens_left < 0:
            raise OverBudgetError

    def unexplained(self) -> list[int]:
        """The places of the words that could have been planted."""
        words = enumerate(self.reading.words)
        excuses = self.components.taught.excuses
        return [
            at
            for at, word in words
            if word.start not in self.explained and not excuses(self.text[word.start : word.end])
        ]

    def plain_form(self, word: Word) -> str:
        return self.read_as.get(word.start) or self.text[word.start : word.end]

    def margin(self, logits: Logits) -> float:
        """How firmly these logits give the text's own decision. Below 0 is a flip."""
        return self.rule.margin(self.own_logits, logits)

    def refill_margins(self) -> list[float]:
        """Eq. 5, in the order of the text."""
        return [
            self.rule.probability_margin(self.own_logits, logits)
            for suspect in sorted(self.suspects, key=lambda suspect: suspect.word.start)
            for _, logits in suspect.refills
        ]

    def find(self, finding: Finding) -> None:
        if self.finding is None or finding.score > self.finding.score:
            self.finding = finding

    def note(self, **fields: Any) -> None:
        self.detection = self.detection.with_fields(**fields)

    def identify_language(self) -> None:
        self.identified = found = self.components.identify(self.reading.text)
        # With no word lists of its own, a profile has no use for another.
        is_read = self.components.vocabularies and all(map(has_word_list, found.others[:1]))
        self.note(language=found.language, unread_language=bool(found.others and not is_read))

    def count(self, victim: int = 0, mlm: int = 0, gradient: int = 0) -> None:
        sent = self.detection.queries
        self.note(queries=Queries(sent.victim + victim, sent.mlm + mlm, sent.gradient + gradient))
