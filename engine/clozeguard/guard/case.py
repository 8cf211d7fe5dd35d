"""One text, and what is learnt of it as it is examined."""

import math
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.detection import Detection, Ranking, Reason, Step
from clozeguard.guard.asks import Ask, Model, UncheckedError, Work, require_finite
from clozeguard.guard.components import Components
from clozeguard.lazy import lazy
from clozeguard.models.classifier import Answer, Encoded, Query
from clozeguard.models.decisions import Blocking, Logits
from clozeguard.models.words import MAX_CHARACTERS, Span
from clozeguard.text.language import Identified, identify
from clozeguard.text.reader import Reader
from clozeguard.text.readings import Budget
from clozeguard.text.tidied import Tidied
from clozeguard.text.words import MOST_CHARACTERS, Words

CERTAIN = 0.999
"""The score of what nobody does by accident."""
MOST_TOKENS = 32_768
"""That the guard spends on variants of one text, and on judging its repairs."""
# An estimate may show only this share of a change, and is off by up to this many logits.
_LEAST_SHARE_SHOWN, _ESTIMATE_ERROR = 1 / 3, 0.1
_PATCHES_A_ROW = 4

Input = str | Sequence[str]
"""A text, or the two of a pair."""


@dataclass
class Suspect:
    """A word that is examined. The result has it as a keyword."""

    word: Span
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
    mended: Sequence[tuple[Span, str]] = ()
    """The words that it writes otherwise, where no suspect stands for them."""
    written: Sequence[str] = ()
    """The stretches that it repairs, where those are known."""


class Outcome(NamedTuple):
    """How a method ended. A finding stands in its place, if that scores higher."""

    score: float = 0.0
    step: Step = Step.READING


class Case:
    encoded: Encoded
    answer: Answer
    own_logits: Logits
    reader: Reader
    """Of the part that the classifier reads."""
    detection: Detection

    def __init__(
        self,
        given: Input,
        components: Components,
        deadline: Deadline = NO_DEADLINE,
        may_cut: bool = True,
        given_logits: Logits | None = None,
    ) -> None:
        self.began, self.given_logits = time.perf_counter(), given_logits
        """The caller may have asked its own copy of the classifier."""
        self.given, self.components, self.may_cut = given, components, may_cut
        self.classifier, self.rule = components.classifier, components.classifier.rule
        self.parameters, self.vocabularies = components.parameters, components.vocabularies
        self.callers_deadline, self.deadline = deadline, Deadline()
        """It has no end until the label is known, which no deadline may cost the caller."""
        self.written = given if isinstance(given, str) else ""
        """A pair is joined when it is read."""
        self.tidied: Tidied | None = None
        """How the encoded text came from the written one, where they differ."""
        self.as_taught = ""
        """The whole text with the words that moderators taught read as they said, if it has any."""
        self.is_probing = self.is_truncated = self.is_cut_short = False
        self.ignored_ends = False, False
        """Whether a function answers the same without the text's start, and without its end."""

        self.finding: Finding | None = None
        self.plain_logits: Logits | None = None
        """For all of the text as a person reads it, where a caller wants that."""
        self.hurried_finding: Finding | None = None
        """One that is not yet judged in full. It counts only if the time runs out."""
        self.unread_passage: tuple[str, Logits] | None = None
        """One past the classifier's window, which its label does not speak for."""
        self.suspects: list[Suspect] = []
        self.ranked_by: Ranking | None = None
        self.judged: list[tuple[str, dict[str, float]]] = []
        """For fitting: each repair and passage that was scored, with its features."""
        self.swap_steps: list[dict[str, float]] = []
        """For fitting: the features at each step of the search for swaps."""

        self.queries = {"victim": 0, "mlm": 0, "gradient": 0}
        self.logits: dict[Query, Logits] = {}
        """The classifier's answer for the text, and for each variant that it was asked about."""
        self.search_budget = Budget()
        self._rounded: set[Query] = set()
        # The paper's profiles are defined by their queries, which the window bounds.
        self._tokens_left = MOST_TOKENS if components.settings.score == "guard" else math.inf

    @lazy
    def words(self) -> Words:
        return Words(self.encoded.text[:MOST_CHARACTERS])

    @lazy
    def identified(self) -> Identified:
        return identify(self.words, self.components.languages, self.components.vocabularies)

    @lazy
    def own_margin(self) -> float:
        return self.margin(self.own_logits)

    @property
    def is_labelled(self) -> bool:
        return hasattr(self, "own_logits")

    @property
    def is_blocked(self) -> bool:
        return isinstance(self.rule, Blocking) and self.rule.blocks(self.own_logits)

    @property
    def is_sure(self) -> bool:
        """Stopping for any less would let a weak finding hide a stronger one."""
        return self.finding is not None and self.finding.score >= CERTAIN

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

    def margin(self, logits: Logits) -> float:
        """How firmly these logits give the text's own decision. Below 0 is a flip."""
        return self.rule.margin(self.own_logits, logits)

    def find(self, finding: Finding) -> None:
        if self.finding is None or finding.score > self.finding.score:
            self.finding = finding

    def reader_of(self, text: str) -> Reader:
        """For a passage or a hidden message, which may be in another language than the rest."""
        if text == self.reader.words.text:
            return self.reader
        words, identified = Words(text), self.reader.identified
        if not self.encoded.text.startswith(text):
            identified = identify(words, tuple(self.vocabularies), self.vocabularies)
        return Reader(words, self.vocabularies, identified, self.deadline, self.search_budget)

    def classify(self, variants: Iterable[Query], exact: bool = False) -> Work[list[Logits]]:
        """A variant that gives back the input, or one seen before, costs no query."""
        prepared = list(map(self._prepared, variants))
        yield from self._ask(prepared, exact)
        return [self.logits[each] for each in prepared]

    def screen(self, variants: Iterable[str]) -> Work[list[Logits]]:
        """Like `classify`. But of a long text, only the variants that may flip are run whole."""
        prepared = list(map(self._prepared, variants))
        unseen = [each for each in dict.fromkeys(prepared) if each not in self.logits]
        harmless: dict[Query, Logits] = {}
        if unseen and self.holds_cache:
            self.spend(sum(map(len, unseen)) // _PATCHES_A_ROW)
            estimates = yield Ask(self._estimate, unseen, shared=False)
            self.queries["victim"] += len(unseen)
            require_finite("classifier", *estimates)
            least = (1 - _LEAST_SHARE_SHOWN) * self.own_margin + _ESTIMATE_ERROR
            pairs = zip(unseen, estimates, strict=True)
            harmless = {each: logits for each, logits in pairs if self.margin(logits) > least}
        yield from self._ask([each for each in prepared if each not in harmless], exact=False)
        return [harmless[each] if each in harmless else self.logits[each] for each in prepared]

    def _ask(self, prepared: list[Query], exact: bool) -> Work[None]:
        classifier = self.classifier
        known = self.logits.keys() - self._rounded if exact else self.logits
        if unseen := [each for each in dict.fromkeys(prepared) if each not in known]:
            self.spend(sum(len(each) for each in unseen if not isinstance(each, str)))
            if self.queries["victim"] + len(unseen) > classifier.most_queries:
                raise UncheckedError(Reason.OVER_BUDGET)
            model = classifier.classify_exactly if exact else classifier.classify
            answers = yield Ask(model, unseen, classifier.shares_batches)
            self.queries["victim"] += len(unseen)
            require_finite("classifier", *answers)
            self.logits.update(zip(unseen, answers, strict=True))
            is_rounded = classifier.is_rounded and not exact
            (self._rounded.update if is_rounded else self._rounded.difference_update)(unseen)

    def _estimate(self, variants: list[Query], deadline: Deadline) -> list[Logits]:
        return self.classifier.estimate(self.encoded, self.answer, variants, deadline)

    def _prepared(self, variant: Query) -> Query:
        self.deadline.check()
        whole = variant + self.encoded.tail if isinstance(variant, str) else variant
        return self.classifier.prepare(whole)

    def spend(self, tokens: int) -> None:
        self._tokens_left -= tokens
        if self._tokens_left < 0:
            raise UncheckedError(Reason.OVER_BUDGET)

    def ask_masked_model(self, model: Model, rows: Sequence[Hashable]) -> Work[list[Any]]:
        answers = yield Ask(model, rows)
        self.queries["mlm"] += len(set(rows))
        return answers


Method = Callable[[Case], Work[Outcome | None]]
"""One that only labels or ranks a text has no outcome."""
