"""The ways to repair a text in one language, with what speaks for each."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from clozeguard.text.changes import with_replacements
from clozeguard.text.readings import Found, disguise_cost, undue_discount
from clozeguard.text.stretches import Stretch
from clozeguard.text.tokens import Tokens, cost_as_written
from clozeguard.text.unicode import as_shown, core_of, in_case_of, in_lower_case
from clozeguard.text.vocabulary import Vocabulary

NEARLY = 3.5
"""A reading counts if it costs only this much more than the likeliest."""

# And if it is only this much harder to see.
_AS_NEAR = 1.5
_RENDERING, _LEAST_RENDERING_GAIN = 1.0, 8.0
_SURE_GAIN, _SURE_LEAD = 5.0, 2.0

Searched = tuple[Stretch, Found]
_Linked = tuple[Searched, "_Linked"] | None


class Repair(NamedTuple):
    start: int
    end: int
    words: str
    disguise: float
    """What its changes cost. Like every cost, this is minus the log of a chance."""
    gain: float
    """How much less the words and the changes cost than the writing as it stands."""
    counts: bool = True
    """Whether it is the likeliest reading, or nearly. Any other only speaks for the writer."""
    language: str = ""


class Repairs(NamedTuple):
    text: str
    choices: list[list[Repair]]
    """For each stretch in order, its repairs, likeliest first."""

    def likeliest(self, most: int) -> list[tuple[Repair, ...]]:
        """The first has each stretch's best repair, the next each one's second best, and so on."""
        counting = [[each for each in choices if each.counts] for choices in self.choices]
        ranks = range(min(max(map(len, counting), default=0), most))
        return [
            tuple(each[rank if rank < len(each) else 0] for each in counting if each)
            for rank in ranks
        ]

    def plainest(self) -> str:
        return self.applied(*self.likeliest(1) or [()])

    def applied(self, repairs: Iterable[Repair]) -> str:
        return with_replacements(self.text, (each[:3] for each in sorted(repairs)))


def best_stretches(searched: Iterable[Searched]) -> list[Searched]:
    """Where some overlap, the choice that gains most. They come in the order of their ends."""
    # The greatest gain up to each row, with the stretches that give it as a linked list.
    ends: list[int] = [-1]
    best: list[tuple[float, _Linked]] = [(0.0, None)]
    for stretch, found in searched:
        if found:
            gain, earlier = best[bisect_left(ends, stretch.first) - 1]
            option = gain + stretch.cost - found[0][0], ((stretch, found), earlier)
            ends.append(stretch.last)
            best.append(max(best[-1], option, key=itemgetter(0)))
    chosen, link = [], best[-1][1]
    while link:
        chosen.append(link[0])
        link = link[1]
    return chosen[::-1]


def repairs_in(tokens: Tokens, searched: Sequence[Searched]) -> Iterator[list[Repair]]:
    """For each stretch, and for each other word that is not shown as it is written."""
    rows, text, language = tokens.rows, tokens.words.text, tokens.vocabulary.language
    rendered = {at: _rendering_gain(tokens, at) for at, each in enumerate(rows) if each.is_rendered}

    def repair(first: int, last: int, words: str, *figures: Any) -> Repair:
        start, end = tokens.spans[first][0], tokens.spans[last][1]
        cased = in_case_of(text[start:end], words, language)
        return Repair(start, end, cased, *figures)._replace(language=language)

    for stretch, found in searched:
        first, last = stretch.first, stretch.last
        more = sum(rendered.pop(at, 0) for at in range(first, last + 1))
        before, after = rows[first].before, rows[last].after
        choices = [
            repair(first, last, before + words + after, disguise, gain + more, counts)
            for words, disguise, gain, counts in _weighed(stretch, found, tokens.vocabulary)
        ]
        if more:
            shown = " ".join(token.shown for token in rows[first : last + 1])
            choices.append(repair(first, last, shown, _RENDERING, more))
        yield choices
    for at, gain in rendered.items():
        yield [repair(at, at, rows[at].shown, _RENDERING, gain)]


def oddities(tokens: Tokens, searched: Iterable[Searched]) -> dict[int, str | None]:
    """By where each odd-looking word starts: its plain form, or None if it cannot be a swap.

    A word that looks odd is excused only if the word that it stands for is harmless too.
    """
    vocabulary, found, sure = tokens.vocabulary, dict[int, str | None](), set[int]()
    for stretch, readings in searched:
        best, runner_up = readings[0][0], readings[1][0] if readings[1:] else math.inf
        if best + _SURE_GAIN < stretch.cost and best + _SURE_LEAD < runner_up:
            sure.update(range(stretch.first, stretch.last + 1))
    for at, (token, (start, end)) in enumerate(zip(tokens.rows, tokens.spans, strict=True)):
        written, core = tokens.words.text[start:end], token.core
        is_restyled = token.is_rendered and written != as_shown(written)
        has_letters, stays = any(map(str.isalpha, core)), token.stays or core[:1] == "@"
        is_marked = is_restyled or not core.isascii() or any(map(str.isdigit, core))
        if has_letters and is_marked and not stays:
            is_rare = vocabulary.knows(token.letters) and not vocabulary.is_common(token.letters)
            found[start] = token.letters if is_rare else None
        elif at in sure or (is_restyled and token.shown) or (has_letters and stays):
            found[start] = None
    return found


def _weighed(
    stretch: Stretch, found: Found, vocabulary: Vocabulary
) -> Iterator[tuple[str, float, float, bool]]:
    """That a word gets texts blocked may decide among readings that are as near, and no more."""
    costs, disguises = [], []
    for cost, words in found:
        # This much of the discount has been taken back already.
        undue = undue_discount(stretch.written, words, vocabulary)
        costs.append(cost + vocabulary.discount(words) - undue)
        disguises.append(disguise_cost(cost, words, vocabulary) - undue)
    for (discounted, words), disguise, cost in zip(found, disguises, costs, strict=True):
        is_passed = any(
            nearer < disguise - _AS_NEAR and other < cost
            for nearer, other in zip(disguises, costs, strict=True)
        )
        counts = discounted < found[0][0] + NEARLY and not is_passed
        yield words, disguise, stretch.cost - cost, counts


def _rendering_gain(tokens: Tokens, row: int) -> float:
    vocabulary = tokens.vocabulary
    written = in_lower_case(tokens.words.text[slice(*tokens.spans[row])], vocabulary.language)
    cost = sum(cost_as_written(each[core_of(each)], vocabulary) for each in written.split())
    return max(cost - tokens.rows[row].cost, _LEAST_RENDERING_GAIN)
