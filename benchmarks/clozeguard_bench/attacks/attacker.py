"""A recipe and a goal, aimed at a bundle's classifier."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np

from clozeguard import Detector, InputError
from clozeguard.bundle import Bundle
from clozeguard.errors import needs_extra
from clozeguard.loading import classifier_of
from clozeguard.models import Victim, reason_to_refuse
from clozeguard.options import LoadOptions
from clozeguard.profiles import DEFAULT_PROFILE
from clozeguard.runtime import Hardware, open_device
from clozeguard_bench.attacks import word_recipes
from clozeguard_bench.attacks.graybox import Exploration, Explorer, Made, least_changed_win
from clozeguard_bench.attacks.resources import Resources
from clozeguard_bench.attacks.whitebox import whitebox
from clozeguard_export.attacks import Changes, Goal, Outcome, Result, Sees, Trial, outcome_of, quick
from clozeguard_export.attacks.edits import disguises

if TYPE_CHECKING:
    from clozeguard_bench.attacks.gradients import Gradients


class Recipe(StrEnum):
    PWWS = "pwws"
    TEXTFOOLER = "textfooler"
    TEXTBUGGER = "textbugger"
    DEEPWORDBUG = "deepwordbug"
    WHITEBOX = "whitebox"
    ANCHOR_POINTS = "anchor-points"
    REVERSE_ENGINEERING = "reverse-engineering"
    HUMAN = "human"

    @property
    def full_name(self) -> str:
        """Two have other neighbours and another sentence encoder than their papers."""
        return f"{self}-style" if self in (Recipe.TEXTFOOLER, Recipe.TEXTBUGGER) else str(self)


class Aim(StrEnum):
    FLIP = "flip"
    FAR = "far"
    ADAPTIVE = "adaptive"


WORD_RECIPES = {
    Recipe.PWWS: word_recipes.pwws,
    Recipe.TEXTFOOLER: word_recipes.textfooler,
    Recipe.TEXTBUGGER: word_recipes.textbugger,
    Recipe.DEEPWORDBUG: word_recipes.deepwordbug,
}


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    goal: Aim = Aim.FLIP
    confidence: float = 0.99
    """For the goal `far`."""
    profile: str = DEFAULT_PROFILE
    """For the goal `adaptive`."""
    budget: int = 5000
    seed: int = 0
    probing: Exploration = field(default_factory=Exploration)
    """Journals store it under this name."""
    gray_box: bool = False
    noise: float | None = None
    sees: Sees = Sees.SCORE

    def __post_init__(self) -> None:
        if self.gray_box and self.recipe not in (Recipe.ANCHOR_POINTS, Recipe.REVERSE_ENGINEERING):
            raise InputError("Gray-box seeding is for anchor-points and reverse-engineering.")
        if self.noise is not None and not (self.gray_box or self.recipe is Recipe.WHITEBOX):
            raise InputError("Noise is for the whitebox recipe, and for gray-box seeding.")


class Attacker:
    def __init__(
        self, bundle: Bundle, resources: Resources, hardware: Hardware, block: Collection[str] = ()
    ) -> None:
        """With labels to `block`, an attack succeeds only when none of them is left."""
        bundle.verify()
        self.bundle, self.resources, self.block = bundle, resources, sorted(set(block))
        self._hardware, self._owned = hardware, ExitStack()
        self._detectors: dict[str, Detector] = {}
        weights = bundle.weights_of(["label", "victim", "gradient"])
        self.graphs = open_device(hardware, bundle.manifest.precision, weights)
        self._owned.callback(self.graphs.close)
        self.victim = classifier_of(bundle, self.graphs, block=block)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._owned.close()

    @cached_property
    def gradients(self) -> "Gradients":
        with needs_extra("export"):
            from clozeguard_bench.attacks.gradients import Gradients

        if not isinstance(self.victim, Victim):
            raise InputError("A function has no gradient. Choose a black-box recipe.")
        return Gradients(self.bundle, self.graphs, self.victim)

    def detector(self, profile: str) -> Detector:
        if profile not in self._detectors:
            hardware, function = self._hardware, self.bundle.function
            loaded = Detector(
                LoadOptions(self.bundle.folder, profile, hardware=hardware, function=function)
            )
            if self._owned.enter_context(loaded).threshold is None:
                raise InputError(
                    f"An adaptive attack needs verdicts. Run 'clozeguard calibrate --profile "
                    f"{profile}' on {self.bundle.folder} first."
                )
            self._detectors[profile] = loaded
        return self._detectors[profile]

    def attack(self, text: str, plan: Plan) -> Outcome:
        if (trial := self.trial(text, plan)) is None:
            return Outcome(text, Result.UNREADABLE)
        return outcome_of(trial, partial(self._search, plan=plan))

    def trial(self, text: str, plan: Plan) -> Trial | None:
        goal = Goal(
            plan.confidence if plan.goal is Aim.FAR else 0.0,
            self.detector(plan.profile).detect if plan.goal is Aim.ADAPTIVE else None,
            plan.sees is Sees.SCORE,
        )
        if reason_to_refuse(text) or not self.victim.read(text).words:
            return None
        trial = Trial(self.victim, text, goal, plan.budget, plan.seed)
        return trial if np.isfinite(trial.own_logits).all() else None

    def explore(self, trial: Trial, plan: Plan) -> Made:
        """All that one of the two black-box recipes makes of a text."""
        seed = self._whitebox(trial, plan) if plan.gray_box else None
        explorer = Explorer(trial, self.resources.encoder.space, plan.probing, seed)
        if plan.recipe is Recipe.ANCHOR_POINTS:
            return explorer.anchor_points()
        return explorer.reverse_engineering()

    def _search(self, trial: Trial, plan: Plan) -> Changes | None:
        if plan.recipe in WORD_RECIPES:
            return WORD_RECIPES[plan.recipe](trial, self.resources)
        if plan.recipe is Recipe.HUMAN:
            return quick(trial, disguises)
        if plan.recipe is Recipe.WHITEBOX:
            return self._whitebox(trial, plan)
        return least_changed_win(trial, self.explore(trial, plan))

    def _whitebox(self, trial: Trial, plan: Plan) -> Changes | None:
        return whitebox(trial, self.gradients, plan.probing.words, plan.noise)
