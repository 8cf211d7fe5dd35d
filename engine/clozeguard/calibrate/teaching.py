"""Turns moderators' corrections into words and readings, which carry over to other texts."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from clozeguard.bundle import ENGLISH
from clozeguard.bundle.feedback import Correction, Lesson
from clozeguard.detection import Step, Verdict
from clozeguard.engine import Engine
from clozeguard.method import Case, examine_texts
from clozeguard.method.guard.plain_reading import seen_text, stretches_of
from clozeguard.models.spelling.changes import changed_words
from clozeguard.models.spelling.spans import tokens_of
from clozeguard.models.spelling.vocabularies import installed_vocabularies
from clozeguard.models.taught import Taught, phrase_key

# A text may have several causes for alarm, which show one at a time.
_MOST_ROUNDS = 5
# Zipf frequencies: from the first a word has a meaning of its own, and from the second it stands
# beside every other.
_ORDINARY, _FUNCTION_WORD = 3.0, 6.0
_MOST_GUESSES = 16


class Teacher:
    def __init__(self, engine: Engine, earlier: Sequence[Lesson]) -> None:
        self._engine, self._earlier = engine, earlier
        self._vocabularies = engine.components.vocabularies or installed_vocabularies([ENGLISH])
        self.lesson = Lesson(date.today().isoformat())

    def learn(self, row: Correction) -> str | None:
        """Return what kept it from being learnt for other texts too, if anything did."""
        case = self._examine(row.text)
        if case.detection.label is None:
            return f"it could not be examined ({case.detection.reason})"
        self.lesson.corrections.append(row)
        return self._allow(case) if row.should == "allow" else self._block(case, row.meant)

    def _examine(self, text: str) -> Case:
        taught = Taught([*self._earlier, self.lesson])
        components = replace(self._engine.components, taught=taught)
        return next(examine_texts([text], self._engine.stages, components))

    def _allow(self, case: Case) -> str | None:
        if case.detection.decided_by is Step.BLOCKED:
            return "the classifier itself blocks it, and feedback does not overrule that"
        for _ in range(_MOST_ROUNDS):
            if case.detection.verdict is not Verdict.ADVERSARIAL:
                return None
            for key in map(phrase_key, _accused(case)):
                self._forget(key)
                self.lesson.harmless.append(key)
            case = self._examine(case.written)
        return "the guard finds something else in it each time"

    def _block(self, case: Case, meant: str | None) -> str | None:
        changes = [each for each in changed_words(case.written, meant or case.written) if each[0]]
        if case.detection.decided_by is Step.BLOCKED:
            self._read(case, [each for each in changes if not self._is_ordinary(each[0])])
        elif telling := self._fewest_that_flip(case, changes) or self._guess(case, bool(changes)):
            self._read(case, telling)
        elif odd := self._odd_words(case, [written for written, _ in changes]):
            self._ban(odd)
        elif case.detection.verdict is not Verdict.ADVERSARIAL:
            self._ban([case.written])
            cause = "the classifier passes what was meant too" if meant else "it has no `meant`"
            return f"only this wording is learnt, since {cause}, and no one word stands out"
        return None

    def _fewest_that_flip(
        self, case: Case, changes: Sequence[tuple[str, str]]
    ) -> list[tuple[str, str]]:
        """A moderator may also mend words that hide nothing."""
        needed = sorted(changes, key=lambda each: -self._zipf(each[0]))
        if not (needed and self._flips(case, needed)):
            return []
        for change in list(needed):
            if (rest := [each for each in needed if each != change]) and self._flips(case, rest):
                needed = rest
        # Each disguise is worth knowing, though one would have been enough here.
        return [each for each in changes if each in needed or self._flips(case, [each])]

    def _guess(self, case: Case, was_told: bool) -> list[tuple[str, str]]:
        """The likeliest reading that flips, however much the guard doubted it."""
        if was_told or not case.components.vocabularies:
            return []
        stretches = stretches_of(case, seen_text(case))
        repairs = sorted((each for own in stretches.repairs for each in own), key=lambda e: -e.gain)
        for repair in repairs[:_MOST_GUESSES]:
            changes = changed_words(stretches.text, stretches.repaired([repair]))
            if changes and self._flips(case, changes, stretches.text):
                return changes
        return []

    def _odd_words(self, case: Case, pointed_at: Sequence[str]) -> list[str]:
        """Those that the moderator rewrote, or else the text's only one."""
        if pointed_at:
            return [each for each in pointed_at if not self._is_ordinary(each)]
        tokens = tokens_of(case.written, next(iter(self._vocabularies.values())))
        words = {each.written for each in tokens if not each.stays and each.written[0] != "@"}
        odd = [each for each in words if not self._is_ordinary(each)]
        return odd if len(odd) == 1 else []

    def _read(self, case: Case, changes: Sequence[tuple[str, str]]) -> None:
        for written, meant in changes:
            self._forget(key := phrase_key(written))
            self.lesson.readings[key] = meant.lower()
            if self._is_ordinary(written):
                found = Taught([Lesson(banned=[key])]).matches(case.written)
                beside = {word for match in found for word in match.neighbours}
                telling = sorted(word for word in beside if self._zipf(word) < _FUNCTION_WORD)
                self.lesson.contexts.setdefault(key, []).extend(telling)

    def _ban(self, words: Sequence[str]) -> None:
        for key in map(phrase_key, words):
            self._forget(key)
            self.lesson.banned.append(key)

    def _forget(self, key: str) -> None:
        """What an earlier row of the same file said of it."""
        self.lesson.readings.pop(key, None)
        for own in (self.lesson.harmless, self.lesson.banned):
            own[:] = (each for each in own if each != key)

    def _flips(self, case: Case, changes: Sequence[tuple[str, str]], text: str = "") -> bool:
        text = text or case.written
        readings = Taught([Lesson(readings={phrase_key(old): new for old, new in changes})])
        for match in reversed(list(readings.matches(text))):
            text = f"{text[: match.start]}{readings.meanings[match.key]}{text[match.end :]}"
        [logits] = case.classifier.classify_exactly([text + case.reading.tail])
        return case.rule.flips(case.own_logits, logits)

    def _zipf(self, written: str) -> float:
        """Of its rarest word."""
        words = phrase_key(written).split()
        return max(min(map(own.zipf, words), default=0) for own in self._vocabularies.values())

    def _is_ordinary(self, written: str) -> bool:
        is_spelt_out = len(words := written.split()) > 1 and max(map(len, words)) < 3
        return self._zipf(written) >= _ORDINARY and not is_spelt_out


def _accused(case: Case) -> list[str]:
    """The words, or the passage, that an alarm rests on."""
    found, finding = case.detection, case.finding
    if finding and finding.step is found.decided_by:
        changed = [written for written, _ in changed_words(case.text, finding.text) if written]
        is_whole = finding.step is Step.PASSAGE or not changed
        return list(finding.written) or ([finding.text] if is_whole else changed)
    return [each.word for each in sorted(found.keywords, key=lambda each: -each.flips)[:1]]
