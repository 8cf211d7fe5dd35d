"""The models and fitted parts that a text is examined with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from clozeguard.bundle.calibration import LongThresholds, Settings
from clozeguard.bundle.parameters import Parameters
from clozeguard.bundle.thesaurus import Thesaurus
from clozeguard.guard.asks import Work
from clozeguard.guard.lessons import Lessons
from clozeguard.models.answers import Sameness
from clozeguard.models.classifier import Classifier
from clozeguard.models.masked_model import MaskedModel
from clozeguard.text.lexicon import Lexicon
from clozeguard.text.vocabularies import Vocabularies, installed_vocabularies
from clozeguard.text.vocabulary import Vocabulary
from clozeguard.text.word_lists import ENGLISH


@dataclass(frozen=True)
class Components:
    method: Callable[[Any], Work[Any]]
    """The guard's `examine`, or the paper's."""
    classifier: Classifier
    masked_model: MaskedModel | None
    settings: Settings
    threshold: float | None = None
    long_thresholds: LongThresholds = field(default_factory=list)
    hurried_threshold: float | None = None
    watch_labels: frozenset[str] | None = None
    parameters: Parameters = field(default_factory=Parameters)
    vocabularies: Vocabularies = field(default_factory=dict)
    """The paper's profiles have none."""
    lexicon: Lexicon = field(default_factory=Lexicon)
    thesaurus: Thesaurus = field(default_factory=Thesaurus)
    lessons: Lessons = field(default_factory=Lessons)
    sameness: Sameness | None = None
    """For a function, whose threshold holds only while it answers as it did."""
    exact: bool = True
    """Without it, GradMLMD may skip refills."""
    is_for_the_edge: bool = False
    """Then a language that it was not set up for is read by its commoner words alone."""
    takes_shortcut: bool = True
    triages: bool = True
    """Without it every check is run, which shows what triage loses."""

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
