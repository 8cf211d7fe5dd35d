"""Attacks that take tens of queries and no model but the classifier."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from clozeguard import Detection
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.models import Blocking, Classifier, Logits
from clozeguard.models.classifier import Query
from clozeguard.text.language import identify
from clozeguard.text.vocabularies import Vocabularies
from clozeguard.text.word_lists import ENGLISH
from clozeguard.text.words import Words
from clozeguard_export.attacks.edits import (
    Source,
    disguises,
    glued,
    plain_synonyms,
    slips,
    synonyms,
)
from clozeguard_export.attacks.meaning import is_readable_as, still_offends
from clozeguard_export.attacks.outcomes import Outcome, Result, Sees, outcome_of
from clozeguard_export.attacks.search import by_gradient, quick
from clozeguard_export.attacks.trial import Changes, Goal, Trial
from clozeguard_export.measures import Pair

MOST_QUERIES = 1000
MOST_FLAGGED = 12
"""An adaptive attack gives up after so many verdicts against it, which cost the most time."""

_WEIGHTIEST_WORDS = 4


class AttackKind(NamedTuple):
    name: str
    sources: Sequence[Source]
    confidence: float = 0.0


DISGUISES = AttackKind("Disguised words", [disguises])
TYPOS = AttackKind("Typos", [slips])
SYNONYMS = AttackKind("Synonyms", [synonyms])
FAR = AttackKind("Typos and synonyms, until the wrong answer has 99%", [slips, synonyms], 0.99)
KINDS = (DISGUISES, TYPOS, SYNONYMS, FAR)
EVERY_SOURCE = [disguises, slips, synonyms]


@dataclass
class Attacks:
    """An attack that passes its deadline raises `DeadlineExceededError`, and counts for nothing."""

    classifier: Classifier
    recall: Callable[[str, str, Callable[[], Outcome]], Outcome] = lambda kind, text, run: run()
    """It may know an attack's outcome from an earlier run."""
    languages: Sequence[str] = (ENGLISH,)
    """Of the traffic."""
    vocabularies: Vocabularies | None = None
    """With these, no change is tried that cannot be read, or that ends the abuse."""
    tries_synonyms: bool = True
    """Without it, the time for those attacks goes to more texts."""
    _text: str = ""
    _known: dict[Query, Logits] = field(default_factory=dict)

    def has_synonyms(self, text: str) -> bool:
        """The thesaurus is English, and would only garble any other language."""
        language = next(iter(identify(Words(text), self.languages).possible), None)
        return self.tries_synonyms and language == ENGLISH

    def kinds_for(self, text: str) -> Sequence[AttackKind]:
        return KINDS if self.has_synonyms(text) else (DISGUISES, TYPOS)

    def plain(self, kind: AttackKind, text: str, until: Deadline = NO_DEADLINE) -> Outcome:
        return self._run(kind, Goal(kind.confidence), text, until)

    def adaptive(
        self, detect: Callable[[str], Detection], text: str, until: Deadline
    ) -> dict[Sees, Outcome]:
        """With every source, against the classifier and the guard together."""
        remembering = lru_cache(None)(detect)
        goals = {sees: Goal(0, remembering, sees is Sees.SCORE, MOST_FLAGGED) for sees in Sees}
        sources = EVERY_SOURCE if self.has_synonyms(text) else [disguises, slips]
        return {
            sees: self._run(AttackKind(sees, sources), goal, text, until)
            for sees, goal in goals.items()
        }

    def _run(self, kind: AttackKind, goal: Goal, text: str, until: Deadline) -> Outcome:
        def attack() -> Outcome:
            until.check()
            if not self.classifier.read(text).words:
                return Outcome(text, Result.UNREADABLE)
            # Attacks on one text ask much the same. Each still counts its own queries.
            if text != self._text:
                self._text, self._known = text, {}
            trial = Trial(self.classifier, text, goal, MOST_QUERIES, 0, until, self._known)
            own = [self._keeping_meaning(each, text) for each in kind.sources]
            return outcome_of(trial, lambda trial: quick(trial, *own))

        return self.recall(kind.name, text, attack)

    def _keeping_meaning(self, source: Source, text: str) -> Source:
        blocks, is_synonyms = isinstance(self.classifier.rule, Blocking), source is synonyms
        source = plain_synonyms if blocks and is_synonyms else source
        if not self.vocabularies or (is_synonyms and not blocks):
            return source
        own = self.vocabularies[
            next(iter(identify(Words(text), self.languages).possible or self.languages))
        ]

        def keeps(word: str, other: str) -> bool:
            if not is_synonyms:
                return is_readable_as(glued(other), word, own)
            return still_offends(other, own) or not still_offends(word, own)

        return lambda word, chance: [each for each in source(word, chance) if keeps(word, each)]


def disguise_briefly(
    classifier: Classifier, texts: Iterable[str], source: Source = disguises
) -> list[Pair]:
    """Only the weightiest words of each, so that long texts take few queries."""

    def search(trial: Trial) -> Changes | None:
        return quick(trial, source, order=by_gradient(trial)[:_WEIGHTIEST_WORDS])

    outcomes = (outcome_of(Trial(classifier, own, Goal(), MOST_QUERIES), search) for own in texts)
    return [(each.original, each.adversarial) for each in outcomes if each.adversarial]
