"""The models and fitted parts that stages use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from clozeguard.bundle import ENGLISH, Parameters, Settings, Thesaurus
from clozeguard.bundle.calibration import LongThresholds
from clozeguard.method.asks import Work
from clozeguard.models import (
    Classifier,
    Identified,
    Lexicon,
    MaskedModel,
    Vocabularies,
    Vocabulary,
    identify,
)
from clozeguard.models.answers import Sameness
from clozeguard.models.spelling.vocabularies import installed_vocabularies
from clozeguard.models.taught import Taught


@dataclass(frozen=True)
class Components:
    classifier: Classifier
    masked_model: MaskedModel | None
    """None where no stage unmasks."""
    ranker: Callable[[Any], Work[None] | None]
    """The stage that chooses the words that GradMLMD masks."""
    settings: Settings
    threshold: float | None = None
    watch_labels: frozenset[str] | None = None
    parameters: Parameters = field(default_factory=Parameters)
    lexicon: Lexicon = field(default_factory=Lexicon)
    vocabularies: Vocabularies = field(default_factory=dict)
    """Without any, texts are not read plainly."""
    thesaurus: Thesaurus = field(default_factory=Thesaurus)
    exact: bool = True
    """Without it, GradMLMD may skip refills."""
    long_thresholds: LongThresholds = field(default_factory=list)
    taught: Taught = field(default_factory=Taught)
    sameness: Sameness | None = None
    """For a function, whose threshold holds only while it answers as it did."""

    @property
    def threshold_in_force(self) -> float | None:
        return None if self.sameness and self.sameness.has_changed else self.threshold

    @property
    def first_vocabulary(self) -> Vocabulary:
        return next(iter((self.vocabularies or installed_vocabularies([ENGLISH])).values()))

    @property
    def languages(self) -> Sequence[str]:
        """That texts are examined in."""
        mlm = self.masked_model
        return tuple(self.vocabularies) or (mlm.languages if mlm else (ENGLISH,))

    def identify(self, text: str) -> Identified:
        return identify(text, self.languages, self.vocabularies)
