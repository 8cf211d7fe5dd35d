"""Gives each result its action and its explanation, in the order in which the texts came."""

from dataclasses import dataclass
from functools import cached_property

from clozeguard.bundle import ENGLISH
from clozeguard.detection import Detection
from clozeguard.models import Vocabularies
from clozeguard.models.spelling.vocabularies import installed_vocabularies
from clozeguard.moderation.policy import Policy
from clozeguard.moderation.second_tries import SecondTries


@dataclass
class Moderator:
    policy: Policy
    vocabularies: Vocabularies
    seconds: float = 3600
    """For which a stopped post is remembered."""

    def decide(self, found: Detection, text: str, sender: str | None = None) -> Detection:
        if sender is not None and found.label is not None and self._tries.sees(sender, text, found):
            found = found.with_fields(second_try=True)
        return self.policy.decide(found, text)

    @cached_property
    def _tries(self) -> SecondTries:
        vocabularies = self.vocabularies or installed_vocabularies([ENGLISH])
        return SecondTries(vocabularies, self.policy.block, self.seconds)
