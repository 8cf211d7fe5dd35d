"""Makes lessons of what moderators say, and finds the lessons that bear on a text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

import regex

from clozeguard.bundle.feedback import Kind, Lesson
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.fingerprints import digest
from clozeguard.models.posts import post_key, spellings_to_keep, spellings_to_seek
from clozeguard.models.spelling.changes import phrase_key, span_within_punctuation
from clozeguard.models.spelling.vocabulary import Vocabulary

_RUN = regex.compile(r"\S+")
_ID_DIGITS = 8


class Match(NamedTuple):
    start: int
    end: int
    lesson: Lesson
    neighbours: frozenset[str]
    """The keys of the words on either side."""


def word_lesson(
    batch: str, kind: Kind, written: str, meant: str = "", beside: Iterable[str] | None = None
) -> Lesson:
    key = digest(phrase_key(written))
    digests = None if beside is None else tuple(sorted(map(digest, beside)))
    id_ = digest(f"{batch} {kind} {key} {meant} {digests}")[:_ID_DIGITS]
    return Lesson(id_, kind, key, len(written.split()), meant, digests)


def post_lesson(batch: str, kind: Kind, text: str) -> Lesson:
    """An allowed post is so only to the letter, or anything invisible could ride along."""
    own = spellings_to_keep(text) if kind is Kind.BLOCKED_POST else [digest(text.strip())]
    key, spellings = post_key(text), " ".join(own)
    id_ = digest(f"{batch} {kind} {key} {spellings}")[:_ID_DIGITS]
    return Lesson(id_, kind, key, spellings=spellings)


class Taught:
    """Of two lessons about the same words or the same post, the later one stands."""

    def __init__(self, lessons: Iterable[Lesson] = ()) -> None:
        self._words: dict[str, list[Lesson]] = defaultdict(list)
        self._posts: dict[str, list[Lesson]] = defaultdict(list)
        self._spellings: dict[str, list[Lesson]] = defaultdict(list)
        for lesson in lessons:
            (self._words if lesson.word_count else self._posts)[lesson.key].append(lesson)
            for spelling in lesson.spellings.split():
                self._spellings[spelling].append(lesson)
        counts = {own[0].word_count for own in self._words.values()}
        self._word_counts, self.has_posts = sorted(counts, reverse=True), bool(self._posts)

    def knows(self, written: str) -> Lesson | None:
        own = self._words and self._words.get(digest(phrase_key(written)))
        return own[-1] if own else None

    def excuses(self, written: str) -> bool:
        return (lesson := self.knows(written)) is not None and lesson.kind is Kind.HARMLESS

    def without_excused(self, written: str, plain: str) -> str:
        """`plain`, with each harmless word as it was written."""
        if not self._words:
            return plain
        old, new, words = written.split(), plain.split(), list[str]()
        for _, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
            one, other = old[start:end], new[new_start:new_end]
            whole = [(" ".join(one), " ".join(other))]
            pairs = zip(one, other, strict=True) if len(one) == len(other) else whole
            words += (before if self.excuses(before) else after for before, after in pairs)
        return written if (text := " ".join(words)).split() == old else text

    def matches(self, text: str, deadline: Deadline = NO_DEADLINE) -> Iterator[Match]:
        """Readings and bans in order, and the longest where some overlap."""
        taken = 0
        for match in self._word_matches(text, deadline):
            if match.start >= taken and match.lesson.kind is not Kind.HARMLESS:
                taken = match.end
                yield match

    def is_beside_its_words(self, match: Match) -> bool:
        """A reading of an odd word needs none."""
        known = {word for each in self._words[match.lesson.key] for word in each.beside or ()}
        return match.lesson.beside is None or not known.isdisjoint(map(digest, match.neighbours))

    def allows(self, text: str) -> bool:
        own = self._spellings and self._spellings.get(digest(text.strip()))
        return any(map(self._stands, own or ()))

    def blocks(self, text: str, vocabulary: Vocabulary, deadline: Deadline) -> bool:
        """Whether it is a blocked post, or respells one."""
        lessons = self._post_matches(text, vocabulary, deadline)
        return any(each.kind is Kind.BLOCKED_POST and self._stands(each) for each in lessons)

    def bearing_on(self, text: str, vocabulary: Vocabulary) -> set[Lesson]:
        """All that could change its verdict, whether they stand or not."""
        words = (self._words[each.lesson.key] for each in self._word_matches(text, NO_DEADLINE))
        posts = (self._posts[each.key] for each in self._post_matches(text, vocabulary))
        return {lesson for own in (*words, *posts) for lesson in own}

    def _stands(self, lesson: Lesson) -> bool:
        own = self._posts[lesson.key]
        return all(each.kind is lesson.kind for each in own[own.index(lesson) :])

    def _post_matches(
        self, text: str, vocabulary: Vocabulary, deadline: Deadline = NO_DEADLINE
    ) -> Iterator[Lesson]:
        if self._posts:
            yield from self._posts.get(post_key(text), ())
            for spelling in spellings_to_seek(text, vocabulary, deadline):
                yield from self._spellings.get(spelling, ())

    def _word_matches(self, text: str, deadline: Deadline) -> Iterator[Match]:
        runs = list(_RUN.finditer(text)) if self._words else []
        keys = [phrase_key(run[0]) for run in runs]
        for at in range(len(runs)):
            deadline.check()
            for end in (at + count for count in self._word_counts if at + count <= len(keys)):
                if own := self._words.get(digest(" ".join(keys[at:end]))):
                    neighbours = frozenset([*keys[max(at - 1, 0) : at], *keys[end : end + 1]])
                    span = _without_punctuation(text, runs[at].start(), runs[end - 1].end())
                    yield Match(*span, own[-1], neighbours)


def _without_punctuation(text: str, start: int, end: int) -> tuple[int, int]:
    first, last = span_within_punctuation(text, start, end)
    return (first, last) if first < last else (start, end)
