"""A classifier's answers to a few built-in texts, which show later whether it has changed."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import msgspec
import numpy as np

from clozeguard.bundle import Bundle, read_record, write_record
from clozeguard.errors import ModelError
from clozeguard.models.classifier import Classifier

logger = logging.getLogger("clozeguard")

FORMAT_VERSION = 1
ANSWERS = "answers.json"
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
# Of a probability. Servers in half precision, and other batches, move it by less.
_ROUNDING = 0.02
_MOST_OWN_WORDS = 6


class Answers(msgspec.Struct, frozen=True):
    format_version: int
    texts: list[str]
    probabilities: list[list[float]]

    def changed(self, now: Sequence[Sequence[float]]) -> int:
        """How many of the texts get another answer."""
        if np.shape(now) != np.shape(self.probabilities):
            return len(self.texts)
        return int((np.abs(np.subtract(now, self.probabilities)).max(axis=1) > _ROUNDING).sum())


def answers_of(classifier: Classifier, texts: Sequence[str] = BUILT_IN_TEXTS) -> Answers:
    rows = map(classifier.rule.probabilities, classifier.classify_exactly(texts))
    return Answers(FORMAT_VERSION, list(texts), [row.tolist() for row in rows])


def store_answers(bundle: Bundle, classifier: Classifier, telling_words: Sequence[str]) -> None:
    """With some words that get texts blocked, since it may answer all the built-in ones alike."""
    words = telling_words[:: 1 + len(telling_words) // _MOST_OWN_WORDS]
    write_record(bundle.folder / ANSWERS, answers_of(classifier, [*BUILT_IN_TEXTS, *words]))


def stored_answers(bundle: Bundle) -> Answers | None:
    if not (path := bundle.folder / ANSWERS).exists():
        return None
    return read_record(path, Answers, FORMAT_VERSION, "Run 'clozeguard protect' again.")


def warn_if_changed(bundle: Bundle, function: Classifier) -> None:
    # One that is down for now must not stop the guard from loading.
    with suppress(ModelError):
        if (stored := stored_answers(bundle)) and (
            changed := stored.changed(answers_of(function, stored.texts).probabilities)
        ):
            logger.warning(
                "The function has changed since %s was made: it answers %d of %d texts otherwise. "
                "Run 'clozeguard protect' again.",
                bundle.folder,
                changed,
                len(stored.texts),
            )
