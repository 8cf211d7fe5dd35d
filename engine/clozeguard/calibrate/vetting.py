"""Decides which lessons may go into force: those that spoil no check, and keep the rate."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from clozeguard.bundle import Calibration
from clozeguard.bundle.feedback import Lesson
from clozeguard.bundle.private import Correction
from clozeguard.calibrate.rehearsal import Rehearsal, is_stopped
from clozeguard.detection import Detection
from clozeguard.fingerprints import digest
from clozeguard.models.posts import post_key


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
