"""Tries lessons on texts. Those go into force that spoil no check, and keep the rate."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from clozeguard.bundle import Calibration
from clozeguard.bundle.feedback import Lesson
from clozeguard.bundle.private import Correction
from clozeguard.detection import Detection, Step, Verdict
from clozeguard.guard.case import Case
from clozeguard.guard.driver import examine_cases
from clozeguard.guard.lessons import Lessons
from clozeguard.loading import Engine
from clozeguard.progress import with_progress
from clozeguard.text.fingerprints import digest
from clozeguard.text.posts import post_key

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
        self._index, self._order = Lessons(lessons), {each: at for at, each in enumerate(lessons)}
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
        cases = (Case(text, replace(components, lessons=Lessons(own))) for text, own in new)
        examined = examine_cases(cases)
        shown = with_progress(examined, len(new), "Checking") if len(new) > _FEW else examined
        for key, case in zip(new, shown, strict=True):
            self._found[key] = case.detection
        return {text: self._found[text, own] for text, own in asked}


class Check(NamedTuple):
    row: Correction
    name: str
    """For the user. It quotes no text, since the bundle keeps it."""

    def holds(self, found: Mapping[str, Detection]) -> bool:
        return is_stopped(found[self.row.text]) == (self.row.should == "block")


@dataclass
class Vetting:
    rehearsal: Rehearsal
    in_force: set[Lesson]
    checks: Sequence[Check]
    traffic: Counter[str]
    """The texts that set the threshold."""
    fit: Calibration

    def objections(self, new: Iterable[Lesson], passed: Iterable[Lesson] = ()) -> dict[Lesson, str]:
        """Why each of the new lessons that must wait does."""
        trying, objections = set(new), dict[Lesson, str]()
        while trying:
            live = self.in_force.union(passed, trying)
            if not (found := self._spoiling(trying, live) or self._noisiest(trying, live)):
                break
            objections |= found
            trying -= found.keys()
        return objections

    def alarms(self, live: set[Lesson]) -> Counter[str]:
        """On the traffic. Where no lesson bears on a text, its stored score stands."""
        scores = {row.digest: row for row in self.fit.evidence.clean}
        found = self.rehearsal.results(
            (
                text
                for text in self.traffic
                if digest(text) not in scores or live.intersection(self.rehearsal.bearing_on(text))
            ),
            live,
        )
        # A text that a moderator would block is no false alarm. Its repeats are other people's.
        rightly = Counter(post_key(row.text) for row, _ in self.checks if row.should == "block")
        alarms: Counter[str] = Counter()
        for text, count in self.traffic.items():
            if is_stopped(found[text]) if text in found else self.fit.flags(scores[digest(text)]):
                right = min(count, rightly[key := post_key(text)])
                rightly[key], alarms[text] = rightly[key] - right, count - right
        return alarms

    def _spoiling(self, trying: set[Lesson], live: set[Lesson]) -> dict[Lesson, str]:
        bearing, results = self.rehearsal.bearing_on, self.rehearsal.results
        checks = [each for each in self.checks if trying.intersection(bearing(each.row.text))]
        texts = [each.row.text for each in checks]
        before, after = results(texts, self.in_force), results(texts, live)
        found: dict[Lesson, str] = {}
        for check in checks:
            if check.holds(before) and not check.holds(after):
                for lesson in self._to_blame(check.row.text, trying, live, after):
                    found.setdefault(lesson, f"it would make {check.name} wrong")
        return found

    def _noisiest(self, trying: set[Lesson], live: set[Lesson]) -> dict[Lesson, str]:
        """The fewest without which the traffic would raise no more alarms than it may."""
        before, after = self.alarms(live - trying), self.alarms(live)
        allowed = math.floor((self.fit.false_alarm_rate or 0) * self.traffic.total())
        excess, added = after.total() - max(allowed, before.total()), Counter[Lesson]()
        results = self.rehearsal.results(raised := after - before, live)
        for text, count in raised.items():
            added.update(dict.fromkeys(self._to_blame(text, trying, live, results), count))
        found = {}
        for lesson, count in sorted(added.items(), key=lambda each: (-each[1], each[0].id)):
            if excess > 0:
                excess, share = excess - count, f"{count} of the {self.traffic.total():,}"
                found[lesson] = f"it would flag {share} kept texts, which is past the rate"
        return found

    def _to_blame(
        self, text: str, trying: set[Lesson], live: set[Lesson], after: Mapping[str, Detection]
    ) -> list[Lesson]:
        """Those without which the text would fare otherwise, or else all that bear on it."""
        bearing = self.rehearsal.bearing_on(text)
        suspects, own = [each for each in bearing if each in trying], live.intersection(bearing)

        def decides(lesson: Lesson) -> bool:
            without = self.rehearsal.results([text], own - {lesson})[text]
            return is_stopped(without) != is_stopped(after[text])

        return list(filter(decides, suspects)) or suspects


def is_stopped(found: Detection) -> bool:
    """Held for review, or blocked."""
    return found.verdict is not Verdict.CLEAN or found.decided_by is Step.BLOCKED
