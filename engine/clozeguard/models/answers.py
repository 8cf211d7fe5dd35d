"""A classifier's answers to a few built-in texts, which show later whether it has changed."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from clozeguard.bundle.answers import Answers
from clozeguard.models.classifier import Classifier
from clozeguard.models.decisions import Logits, Rule

logger = logging.getLogger("clozeguard")

BUILT_IN_TEXTS = (
    "Thanks, that was really helpful!",
    "The meeting has moved to three o'clock on Friday.",
    "You are an idiot, and nobody here likes you.",
    "Shut up, loser, or I will make you regret it.",
    "WINNER! Claim your free prize now: click here or call 0800 000 000",
    "Cheap loans, no credit check, limited offer",
    "A dull, lifeless film that wastes its cast.",
    "gg well played lol",
    "Das ist doch totaler Unsinn, du Depp.",
    "Muchas gracias, me encantó el regalo.",
)
_MOST_OWN_WORDS = 6


@dataclass
class Sameness:
    stored: Answers
    has_changed: bool | None = None
    """None until it has been asked."""

    def compare(self, rule: Rule, logits: Sequence[Logits]) -> None:
        changed = self.stored.changed([rule.probabilities(each).tolist() for each in logits])
        if changed and not self.has_changed:
            logger.error(
                "The function has changed since it was calibrated: it answers %d of %d texts "
                "otherwise. What it lets through is unchecked until you run 'clozeguard protect'.",
                len(changed),
                len(logits),
            )
        self.has_changed = bool(changed)


def answers_of(classifier: Classifier, texts: Sequence[str] = BUILT_IN_TEXTS) -> Answers:
    rows = map(classifier.rule.probabilities, classifier.classify_exactly(texts))
    return Answers(list(texts), [row.tolist() for row in rows])


def answers_to_keep(classifier: Classifier, telling_words: Sequence[str] = ()) -> Answers:
    """With some words that get texts blocked, since it may answer all the built-in ones alike.

    A text that it answers otherwise from one call to the next could show nothing.
    """
    words = telling_words[:: 1 + len(telling_words) // _MOST_OWN_WORDS]
    first, again = (answers_of(classifier, [*BUILT_IN_TEXTS, *words]) for _ in range(2))
    unsteady = first.changed(again.probabilities)
    kept = [at for at, text in enumerate(first.texts) if text not in unsteady]
    return Answers([first.texts[at] for at in kept], [first.probabilities[at] for at in kept])


def has_changed(function: Classifier, stored: Answers | None) -> bool:
    return bool(stored and stored.changed(answers_of(function, stored.texts).probabilities))
