"""Tries lessons on texts before they go into force."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from clozeguard.bundle.feedback import Lesson
from clozeguard.detection import Detection, Step, Verdict
from clozeguard.engine import Engine
from clozeguard.method import Case, examine
from clozeguard.models.taught import Taught
from clozeguard.progress import with_progress

# Fewer texts are done too soon to count.
_FEW = 100


class Rehearsal:
    """A text is examined again only when the lessons that bear on it differ."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._found: dict[tuple[str, tuple[Lesson, ...]], Detection] = {}
        self.consider([])

    def consider(self, lessons: Sequence[Lesson]) -> None:
        """All that may be tried, oldest first."""
        self._index, self._order = Taught(lessons), {each: at for at, each in enumerate(lessons)}
        self._bearing: dict[str, list[Lesson]] = {}

    def bearing_on(self, text: str) -> list[Lesson]:
        if text not in self._bearing:
            own = self._index.bearing_on(text, self._engine.components.first_vocabulary)
            self._bearing[text] = sorted(own, key=self._order.__getitem__)
        return self._bearing[text]

    def results(self, texts: Iterable[str], live: Collection[Lesson]) -> dict[str, Detection]:
        asked = [
            (text, tuple(each for each in self.bearing_on(text) if each in live))
            for text in dict.fromkeys(texts)
        ]
        new, components = (
            [each for each in asked if each not in self._found],
            self._engine.components,
        )
        cases = (Case(text, replace(components, taught=Taught(own))) for text, own in new)
        examined = examine(cases, self._engine.stages)
        shown = with_progress(examined, len(new), "Checking") if len(new) > _FEW else examined
        for key, case in zip(new, shown, strict=True):
            self._found[key] = case.detection
        return {text: self._found[text, own] for text, own in asked}


def is_stopped(found: Detection) -> bool:
    """Held for review, or blocked."""
    return found.verdict is not Verdict.CLEAN or found.decided_by is Step.BLOCKED
