"""From a file of moderators' rows to a batch of lessons, each of them in force or waiting."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import chain

from msgspec.structs import replace

from clozeguard.bundle import Calibration
from clozeguard.bundle.feedback import Batch, Feedback, Kind, Lesson, Rows
from clozeguard.bundle.private import CHECKS, TRAFFIC, Correction, private_folder, read_rows
from clozeguard.detection import Detection, Step
from clozeguard.feedback.teaching import Proposal, Teacher
from clozeguard.feedback.vetting import Check, Rehearsal, Vetting, is_stopped
from clozeguard.loading import Engine
from clozeguard.text.posts import post_key

# For the table. Each earlier row that a new lesson bears on is checked, however old it is.
_EARLIER_ROWS_COUNTED = 200
_OPPOSITE = {"allow": "block", "block": "allow"}


@dataclass
class Learnt:
    batch: Batch
    rows: Rows
    remarks: dict[int, list[str]]
    """By line."""
    counts: dict[str, tuple[int, int, int]] = field(default_factory=dict)
    """For each group of texts: how many were right before, are right now, and there are."""


class Learner:
    def __init__(
        self, engine: Engine, fit: Calibration, feedback: Feedback, earlier: Mapping[str, Rows]
    ) -> None:
        assert engine.bundle
        self._fit, self._rehearsal, self._in_force = fit, Rehearsal(engine), feedback.in_force
        self._batch = Batch(secrets.token_hex(6), date.today().isoformat())
        self._teacher = Teacher(engine, self._batch.id, self._in_force)
        self._remarks: dict[int, list[str]] = defaultdict(list)
        folder = private_folder(engine.bundle.folder)
        self._traffic = Counter(row.text for row in read_rows(folder / TRAFFIC, Correction))
        self._stored = [
            Check(row, "a stored check") for row in read_rows(folder / CHECKS, Correction)
        ]
        self._earlier = [
            Check(row, f"a row that was taught on {batch.date}")
            for batch in feedback.batches
            for row in earlier.get(batch.id, Rows()).corrections
        ]

    def learn(self, given: Mapping[int, Correction]) -> Learnt:
        """`given` is by line."""
        rehearsal, old = self._rehearsal, set(self._in_force)
        checks = {line: Check(row, f"line {line}") for line, row in self._agreeing(given).items()}
        rehearsal.consider(self._in_force)
        before = rehearsal.results((each.row.text for each in checks.values()), old)
        proposals = {
            line: self._teacher.propose(check.row, check.holds(before))
            for line, check in checks.items()
            if before[check.row.text].label is not None
        }
        words = self._agreeing_words(proposals)
        posts = [each.about_post for each in proposals.values()]
        rehearsal.consider(list(dict.fromkeys([*self._in_force, *words, *posts])))
        groups = self._groups(list(checks.values()))
        vetting = Vetting(rehearsal, old, list(chain(*groups.values())), self._traffic, self._fit)

        objections = vetting.objections(words)
        passed = set(words) - objections.keys()
        so_far = rehearsal.results(before, old | passed)
        posts = [
            own.about_post
            for line, own in proposals.items()
            if _needs_its_post(checks[line], passed.intersection(own.about_words), so_far)
        ]
        objections |= vetting.objections(posts, passed)
        live = old.union(words, posts) - objections.keys()

        self._remark_on(checks, proposals, objections, live)
        lessons = dict.fromkeys([*words, *posts])
        self._batch.lessons = [replace(each, waits=objections.get(each, "")) for each in lessons]
        wording = {each.id: self._teacher.words[each.id] for each in lessons}
        rows = Rows([each.row for each in checks.values()], wording)
        return Learnt(self._batch, rows, self._remarks, dict(self._counts(groups, vetting, live)))

    def _agreeing(self, given: Mapping[int, Correction]) -> dict[int, Correction]:
        """Without the rows that say the opposite of another about the same post."""
        keys = {line: post_key(row.text) for line, row in given.items()}
        firsts: dict[tuple[str, str], int] = {
            (keys[line], row.should): line for line, row in reversed([*given.items()])
        }
        earlier = {post_key(each.row.text): each for each in self._earlier}
        agreeing = {}
        for line, row in given.items():
            opposite = _OPPOSITE[row.should]
            if other := firsts.get((keys[line], opposite)):
                self._remarks[line].append(f"it contradicts line {other}, so neither is learnt")
                continue
            if (check := earlier.get(keys[line])) and check.row.should == opposite:
                self._remarks[line].append(f"it contradicts {check.name}, and takes its place")
            agreeing[line] = row
        return agreeing

    def _agreeing_words(self, proposals: Mapping[int, Proposal]) -> list[Lesson]:
        """Without those about words that two rows read differently."""
        senses: dict[str, dict[tuple[Kind, str], int]] = defaultdict(dict)
        said = [(line, each) for line, own in proposals.items() for each in own.about_words]
        for line, lesson in said:
            senses[lesson.key].setdefault((lesson.kind, lesson.meant), line)
        for line, lesson in said:
            for sense, other in senses[lesson.key].items():
                if sense != (lesson.kind, lesson.meant):
                    words = self._teacher.words[lesson.id]
                    self._remarks[line].append(f'it contradicts line {other} about "{words}"')
        return list(dict.fromkeys(each for _, each in said if len(senses[each.key]) == 1))

    def _groups(self, new: list[Check]) -> dict[str, list[Check]]:
        """What a moderator says of a post takes the place of all that was said of it before."""
        taught = {post_key(each.row.text): each for each in (*self._earlier, *new)}
        fresh = set(new)
        return {
            "These rows": new,
            "Earlier feedback": [each for each in taught.values() if each not in fresh],
            "Stored checks": [own for own in self._stored if post_key(own.row.text) not in taught],
        }

    def _remark_on(
        self,
        checks: Mapping[int, Check],
        proposals: Mapping[int, Proposal],
        objections: Mapping[Lesson, str],
        live: set[Lesson],
    ) -> None:
        after = self._rehearsal.results((each.row.text for each in checks.values()), live)
        for line, check in checks.items():
            found, remarks = after[check.row.text], []
            if own := proposals.get(line):
                lessons = (
                    each for each in (*own.about_words, own.about_post) if each in objections
                )
                remarks = [own.remark, *(f"{e.id} waits, as {objections[e]}" for e in lessons)]
            if not own:
                remarks.append(f"it could not be examined ({found.reason})")
            elif not check.holds(after):
                why = ", since the classifier itself blocks it" * (found.decided_by is Step.BLOCKED)
                remarks.append(f"it stays {'stopped' if is_stopped(found) else 'allowed'}{why}")
            if any(remarks):
                self._remarks[line] += filter(None, remarks)

    def _counts(
        self, groups: Mapping[str, Sequence[Check]], vetting: Vetting, live: set[Lesson]
    ) -> Iterator[tuple[str, tuple[int, int, int]]]:
        rehearsal, both = self._rehearsal, (vetting.in_force, live)
        for name, checks in groups.items():
            recent = checks[-_EARLIER_ROWS_COUNTED:] if name == "Earlier feedback" else checks
            for should in ("allow", "block"):
                if own := [each for each in recent if each.row.should == should]:
                    found = (rehearsal.results((e.row.text for e in own), each) for each in both)
                    before, after = (sum(e.holds(each) for e in own) for each in found)
                    yield f"{name}, to {should}", (before, after, len(own))
        if total := self._traffic.total():
            before, after = (total - vetting.alarms(each).total() for each in both)
            yield "Kept traffic, to allow", (before, after, total)


def _needs_its_post(check: Check, passed: set[Lesson], so_far: Mapping[str, Detection]) -> bool:
    """A blocked post is learnt even if it is stopped already, since its respellings may not be."""
    if check.row.should == "block":
        return not (passed and check.holds(so_far))
    return not check.holds(so_far) and so_far[check.row.text].decided_by is not Step.BLOCKED
