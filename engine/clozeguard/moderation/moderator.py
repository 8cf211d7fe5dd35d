"""Gives each result its action and its explanation, in the order in which the texts came."""

from dataclasses import dataclass

from clozeguard.deadline import NO_DEADLINE, Deadline, DeadlineExceededError
from clozeguard.detection import Detection, Reason, Verdict
from clozeguard.forks import ForkSafeLock
from clozeguard.moderation.policy import Policy
from clozeguard.moderation.second_tries import SecondTries
from clozeguard.text.vocabularies import Vocabularies, installed_vocabularies
from clozeguard.text.word_lists import ENGLISH


@dataclass
class Moderator:
    policy: Policy
    vocabularies: Vocabularies
    is_for_a_file: bool = False

    def __post_init__(self) -> None:
        self._second_tries: SecondTries | None = None
        self._lock = ForkSafeLock()

    def decide(
        self,
        found: Detection,
        text: str,
        sender: str | None = None,
        deadline: Deadline = NO_DEADLINE,
    ) -> Detection:
        try:
            if sender is not None and self.is_second_try(found, text, sender, deadline):
                found = found.with_fields(second_try=True)
        except DeadlineExceededError:
            if found.verdict is Verdict.CLEAN:
                found = found.with_fields(verdict=Verdict.UNCHECKED, reason=Reason.DEADLINE)
        return self.policy.decide(found, text)

    def is_second_try(
        self, found: Detection, text: str, sender: str, deadline: Deadline = NO_DEADLINE
    ) -> bool:
        """It also remembers a post that is stopped."""
        return found.label is not None and self._tries().sees(sender, text, found, deadline)

    def _tries(self) -> SecondTries:
        """Made on first need, since it may have to build a vocabulary."""
        with self._lock:
            if self._second_tries is None:
                words = self.vocabularies or installed_vocabularies([ENGLISH])
                self._second_tries = SecondTries(words, self.policy.block, self.is_for_a_file)
            return self._second_tries
