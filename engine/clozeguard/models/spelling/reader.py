"""The likeliest few ways to read a text."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import regex

from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.models.spelling.search import cheapest_readings
from clozeguard.models.spelling.spans import Span, Token, odd_spans, tokens_of
from clozeguard.models.spelling.surface import as_shown
from clozeguard.models.spelling.vocabulary import Vocabulary
from clozeguard.models.spelling.weights import likeliest_letters

MOST_READINGS = 4
MOST_SEARCHED = 2500
"""Characters of one text's odd stretches. One that keeps many readings open counts as more."""

_STATES_A_CHARACTER = 50

# A reading is tried only if it costs this much less than the writing as it stands,
LEAST_GAIN = 1.5
# and at most this much more than the best one.
_MOST_BEHIND = 5.0
# The gain at which a reading counts half, and the lag that halves it again.
_HALF_GAIN, _HALF_LAG = 2.0, 6.0
_SURE_GAIN, _SURE_LEAD = 5.0, 2.0
_RUN = regex.compile(r"\S*")

Found = list[tuple[float, str]]
Oddities = dict[int, str | None]
"""By where each odd-looking word starts: its plain form, or None if that excuses it."""
Chosen = tuple[Span, Found, "Chosen"] | None


class Repair(NamedTuple):
    start: int
    end: int
    words: str
    plausibility: float
    """From 0 to 1."""


@dataclass(frozen=True)
class Readings:
    shown: str
    """The text as a screen shows it. Repairs are spans of this."""
    choices: list[list[Repair]]
    """For each odd stretch in order, its repairs, likeliest first."""
    oddities: Oddities

    def likeliest(self) -> list[list[Repair]]:
        """The first has each stretch's best repair, the next each one's second best, and so on."""
        count = max(map(len, self.choices), default=1)
        return [
            [own[rank if rank < len(own) else 0] for own in self.choices] for rank in range(count)
        ]

    def best(self) -> str:
        return self.text(own[0] for own in self.choices)

    def text(self, repairs: Iterable[Repair]) -> str:
        pieces, copied = [], 0
        for repair in repairs:
            pieces += [self.shown[copied : repair.start], repair.words]
            copied = repair.end
        return "".join(pieces) + self.shown[copied:]


class Searches:
    """Those made for one text. They are nearly all of the reader's time, so they have a budget."""

    def __init__(self) -> None:
        self.is_spent = False
        """Whether a stretch had to be left as it was."""
        self._left = MOST_SEARCHED
        self._found: dict[tuple[Vocabulary, str, float], Found] = {}

    def readings_of(self, span: Span, vocabulary: Vocabulary, deadline: Deadline) -> Found:
        if (key := (vocabulary, span.written, span.cost)) not in self._found:
            if len(span.written) > self._left:
                self.is_spent = True
                return []
            self._found[key], states = _readings_of(deadline, *key)
            # Even for a remembered search, or a verdict would depend on earlier texts.
            self._left -= max(len(span.written), math.ceil(states / _STATES_A_CHARACTER))
            self.is_spent |= self._left < 0
        return self._found[key]


def read_plainly(
    text: str,
    vocabulary: Vocabulary,
    deadline: Deadline = NO_DEADLINE,
    searches: Searches | None = None,
) -> Readings:
    search = partial((searches or Searches()).readings_of, vocabulary=vocabulary, deadline=deadline)
    shown, starts, origins = "", [], []
    for match in regex.finditer(r"(\S+)|\s+", text):
        starts.append(len(shown))
        origins.append(match.start())
        shown += as_shown(match[0]) if match[1] else match[0]
    tokens = tokens_of(shown, vocabulary)
    searched = best_spans(
        odd_spans(shown, tokens, vocabulary), lambda span: search(span)[:MOST_READINGS]
    )
    choices = [[_repair(span, *each, found[0][0]) for each in found] for span, found in searched]
    return Readings(
        shown,
        choices,
        oddities_of(
            text, tokens, searched, vocabulary, lambda at: origins[bisect_right(starts, at) - 1]
        ),
    )


def oddities_of(
    text: str,
    tokens: Iterable[Token],
    searched: Iterable[tuple[Span, Found]],
    vocabulary: Vocabulary,
    origin: Callable[[int], int],
) -> Oddities:
    """A word that looks odd is excused only if the word that it stands for is harmless too."""
    oddities: Oddities = {}
    sure: set[Token] = set()
    for span, found in searched:
        runner_up = found[1][0] if found[1:] else math.inf
        if found[0][0] + _SURE_GAIN < span.cost and found[0][0] + _SURE_LEAD < runner_up:
            sure.update(span.tokens)
    for token in tokens:
        start, written = origin(token.start), token.written
        run = _RUN.match(text, start)[0]
        if run == written and run.isascii() and run.isalpha() and not (token.stays or sure):
            continue
        is_restyled = run != as_shown(run)
        is_marked = not written.isascii() or any(map(str.isdigit, written))
        has_letters = any(map(str.isalpha, written))
        if has_letters and (is_marked or is_restyled) and not (token.stays or written[0] == "@"):
            plain = likeliest_letters(written, vocabulary.alphabet)
            is_rare = vocabulary.knows(plain) and not vocabulary.is_common(plain)
            oddities[start] = plain if is_rare else None
        elif token in sure or is_restyled or (has_letters and (token.stays or written[0] == "@")):
            oddities[start] = None
    return oddities


def best_spans(spans: Iterable[Span], search: Callable[[Span], Found]) -> list[tuple[Span, Found]]:
    """Those that read better as other words. Where some overlap, the choice that gains most."""
    ending_at: dict[int, list[Span]] = defaultdict(list)
    for span in spans:
        ending_at[span.tokens[-1].end].append(span)
    # The greatest gain up to each place, with the spans that give it as a linked list.
    ends: list[int] = [0]
    best: list[tuple[float, Chosen]] = [(0.0, None)]
    for end in sorted(ending_at):
        options = [best[-1]]
        for span in ending_at[end]:
            if found := search(span):
                gain, earlier = best[bisect_right(ends, span.tokens[0].start) - 1]
                options.append((gain + span.cost - found[0][0], (span, found, earlier)))
        ends.append(end)
        best.append(max(options, key=itemgetter(0)))
    chosen, link = [], best[-1][1]
    while link:
        chosen.append(link[:2])
        link = link[2]
    return chosen[::-1]


def _readings_of(
    deadline: Deadline, vocabulary: Vocabulary, written: str, cost: float
) -> tuple[Found, int]:
    def search(written: str, vocabulary: Vocabulary) -> tuple[Found, int]:
        most_states = MOST_SEARCHED * _STATES_A_CHARACTER
        found, states = cheapest_readings(
            written, vocabulary, cost - LEAST_GAIN, 2 * MOST_READINGS, deadline, most_states
        )
        near = (own for own in found if own[0] < found[0][0] + _MOST_BEHIND)
        return [own for own in near if own[1] != written], states

    deadline.check()
    return vocabulary.recall(search, written, (cheapest_readings, cost))


def _repair(span: Span, cost: float, words: str, best: float) -> Repair:
    gain, letters = span.cost - cost, [char for char in span.written if char.isalpha()]
    if len(letters) > 1 and all(map(str.isupper, letters)):
        words = words.upper()
    elif span.written[0].isupper():
        words = words.capitalize()
    plausibility = (1 - 2 ** (-gain / _HALF_GAIN)) * 2 ** ((best - cost) / _HALF_LAG)
    return Repair(span.tokens[0].start, span.tokens[-1].end, words, plausibility)
