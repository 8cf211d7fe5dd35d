"""Turns a moderator's row into the lessons that say what the row said, and no more."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from clozeguard.bundle.feedback import Kind, Lesson, post_lesson, word_lesson
from clozeguard.bundle.private import Correction
from clozeguard.detection import Step, Verdict
from clozeguard.guard.case import Case
from clozeguard.guard.driver import examine_texts
from clozeguard.guard.lessons import Lessons
from clozeguard.loading import Engine
from clozeguard.text.changes import changed_words, rewritten_words, with_replacements
from clozeguard.text.tokens import Tokens
from clozeguard.text.vocabulary import FUNCTION_WORD
from clozeguard.text.words import Words, keys_of, without_edges

# A text may have several causes for alarm, which show one at a time.
_MOST_ROUNDS = 5
# The Zipf frequency from which a word has a meaning of its own.
_ORDINARY = 3.0

Changes = list[tuple[str, str]]


class Proposal(NamedTuple):
    about_words: list[Lesson]
    about_post: Lesson
    """For where the others do not put the row right."""
    remark: str = ""
    """On a `meant` that could not be used in full."""


@dataclass
class Teacher:
    engine: Engine
    batch: str
    in_force: Sequence[Lesson]
    words: dict[str, str] = field(default_factory=dict)
    """By each proposed lesson's id, its words or its post."""

    def propose(self, row: Correction, is_right: bool) -> Proposal:
        kind = Kind.ALLOWED_POST if row.should == "allow" else Kind.BLOCKED_POST
        post = post_lesson(self.batch, kind, row.text)
        self.words[post.id] = row.text
        if row.should == "allow":
            return Proposal([] if is_right else self._harmless_words(row.text), post)
        if not row.meant or row.meant == row.text:
            return Proposal([], post)
        readings, remark = self._readings(self._examine(row.text), row.meant)
        return Proposal(readings, post, remark)

    def _examine(self, text: str, lessons: Sequence[Lesson] = ()) -> Case:
        components = self.engine.components
        if lessons:
            components = replace(components, lessons=Lessons([*self.in_force, *lessons]))
        return next(examine_texts([text], components))

    def _lesson(
        self, kind: Kind, written: str, meant: str = "", beside: set[str] | None = None
    ) -> Lesson:
        lesson = word_lesson(self.batch, kind, written, meant, beside)
        self.words[lesson.id] = written
        return lesson

    def _harmless_words(self, text: str) -> list[Lesson]:
        """Those that the guard accused, if that is all which holds the text."""
        lessons: list[Lesson] = []
        for _ in range(_MOST_ROUNDS):
            if (case := self._examine(text, lessons)).detection.verdict is not Verdict.ADVERSARIAL:
                return lessons
            lessons += (self._lesson(Kind.HARMLESS, each) for each in _accused(case))
        return []

    def _readings(self, case: Case, meant: str) -> tuple[list[Lesson], str]:
        changes = rewritten_words(case.written, meant) or self._for_its_odd_word(case, meant)
        needed = [] if case.detection.decided_by is Step.BLOCKED else self._telling(case, changes)
        kept = [each for each in changes if each in needed or not self._is_ordinary(each[0])]
        remark = ""
        if not changes:
            remark = "`meant` is not the text with its words spelt plainly, so no word is learnt"
        elif not needed and case.detection.decided_by is not Step.BLOCKED:
            remark = "the classifier passes what was meant too, so other posts with it will pass"
        elif not kept:
            remark = "the classifier blocks it as it is, so its ordinary words stay as they are"
        return [self._reading(case.written, *each) for each in kept], remark

    def _for_its_odd_word(self, case: Case, meant: str) -> Changes:
        """A moderator may give the one word alone."""
        tokens = Tokens(Words(case.written), case.components.first_vocabulary).rows
        words = {each.core for each in tokens if not each.stays and each.core[0] != "@"}
        odd = [each for each in words if not self._is_ordinary(each)]
        return [(odd[0], meant)] if len(odd) == len(meant.split()) == 1 else []

    def _telling(self, case: Case, changes: Changes) -> Changes:
        """Those that change the answer. A moderator may also mend words that hide nothing."""
        needed = sorted(changes, key=lambda each: -self._zipf(each[0]))
        if not (needed and _flips(case, needed)):
            return []
        for change in list(needed):
            if (rest := [each for each in needed if each != change]) and _flips(case, rest):
                needed = rest
        # Each disguise is worth knowing, though one would have been enough here.
        return [each for each in changes if each in needed or _flips(case, [each])]

    def _reading(self, text: str, written: str, meant: str) -> Lesson:
        beside = None
        if self._is_ordinary(written):
            found = Lessons([word_lesson("", Kind.READING, written)]).matches(Words(text))
            neighbours = (word for match in found for word in match.neighbours)
            beside = {word for word in neighbours if self._zipf(word) < FUNCTION_WORD}
        return self._lesson(Kind.READING, written, meant.lower(), beside)

    def _zipf(self, written: str) -> float:
        """Of its rarest word."""
        components, words = self.engine.components, keys_of(written)
        vocabularies = components.vocabularies.values() or [components.first_vocabulary]
        return max(min(map(own.zipf, words), default=0) for own in vocabularies)

    def _is_ordinary(self, written: str) -> bool:
        is_spelt_out = len(words := written.split()) > 1 and max(map(len, words)) < 3
        return self._zipf(written) >= _ORDINARY and not is_spelt_out


def _flips(case: Case, changes: Changes) -> bool:
    readings = Lessons(word_lesson("", Kind.READING, *each) for each in changes)
    found = (
        (each.start, each.end, each.lesson.meant) for each in readings.matches(Words(case.written))
    )
    [logits] = case.classifier.classify_exactly([with_replacements(case.written, found)])
    return case.rule.flips(case.own_logits, logits)


def _accused(case: Case) -> list[str]:
    """The words, or the passage, that an alarm rests on. A blocked post's rests on none."""
    found, finding = case.detection, case.finding
    if finding and finding.step is found.decided_by:
        if finding.written or finding.step is Step.FEEDBACK:
            return list(map(without_edges, finding.written))
        changed = [
            written for written, _ in changed_words(case.encoded.text, finding.text) if written
        ]
        return [finding.text] if finding.step is Step.PASSAGE or not changed else changed
    return [each.word for each in sorted(found.keywords, key=lambda each: -each.flips)[:1]]
