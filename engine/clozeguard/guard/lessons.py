"""Finds the lessons from moderators that bear on a text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from clozeguard.bundle.feedback import Kind, Lesson
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.text.fingerprints import digest
from clozeguard.text.posts import post_key, spellings_to_seek
from clozeguard.text.unicode import within_punctuation
from clozeguard.text.vocabulary import Vocabulary
from clozeguard.text.words import Words, phrase_key, without_edges

# A word of more parts than this is matched only whole, and part by part.
_MOST_PARTS = 8


class Match(NamedTuple):
    start: int
    end: int
    lesson: Lesson
    neighbours: frozenset[str]
    """The keys of the words on either side."""


class Lessons:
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
        for each in (written, without_edges(written)) if self._words else ():
            if own := self._words.get(digest(phrase_key(each))):
                return own[-1]
        return None

    def excuses(self, written: str) -> bool:
        return (lesson := self.knows(written)) is not None and lesson.kind is Kind.HARMLESS

    def matches(self, words: Words, deadline: Deadline = NO_DEADLINE) -> Iterator[Match]:
        """Readings and bans in order, and the longest where some overlap."""
        taken = 0
        for match in self._word_matches(words, deadline):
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
        if not (self._words or self._posts):
            return set()
        words = (
            self._words[each.lesson.key] for each in self._word_matches(Words(text), NO_DEADLINE)
        )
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

    def _word_matches(self, words: Words, deadline: Deadline) -> Iterator[Match]:
        keys = [word.key for word in words.rows] if self._words else []
        for at in deadline.over(range(len(keys))):
            for end in (at + count for count in self._word_counts if at + count <= len(keys)):
                for start, stop in _cuts(words, at, end - 1):
                    if own := self._words.get(digest(phrase_key(words.text[start:stop]))):
                        neighbours = frozenset([*keys[max(at - 1, 0) : at], *keys[end : end + 1]])
                        yield Match(start, stop, own[-1], neighbours)


def _cuts(words: Words, first: int, last: int) -> list[tuple[int, int]]:
    """Where a lesson about these rows may start and end. The earliest and longest come first."""
    (start, _), (last_start, end) = words.spans[first], words.spans[last]
    core = within_punctuation(words.text[start:end])
    found = {(start + core.start, start + core.stop) if core.start < core.stop else (start, end)}
    starts = [start + at for at, _ in words.rows[first].parts]
    ends = [last_start + at for _, at in words.rows[last].parts]
    if max(len(starts), len(ends)) <= _MOST_PARTS:
        found.update((one, other) for one in starts for other in ends if one < other)
    elif first == last:
        found.update(zip(starts, ends, strict=True))
    return sorted(found, key=lambda each: (each[0], -each[1]))
