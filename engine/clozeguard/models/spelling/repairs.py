"""Each way in which a stretch of a text may be a disguised word, with what speaks for it.

It takes no notice of case, since capitals would otherwise be a way to look innocent.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, product
from typing import NamedTuple

import regex

from clozeguard.deadline import Deadline
from clozeguard.models.spelling.alphabet import is_letters, mixes_scripts, script_of
from clozeguard.models.spelling.forms import is_in_a_caseless_script, is_never_a_word
from clozeguard.models.spelling.reader import (
    LEAST_GAIN,
    Found,
    Oddities,
    Searches,
    best_spans,
    oddities_of,
)
from clozeguard.models.spelling.screen import Shown, shown_words
from clozeguard.models.spelling.spans import Span, is_undisguised, odd_spans, tokens_of
from clozeguard.models.spelling.unlisted import as_compounds, literal_reading
from clozeguard.models.spelling.vocabulary import Vocabulary
from clozeguard.models.spelling.weights import likeliest_letters
from clozeguard.models.tidying import in_case_of, in_lower_case

# Almost any stub this short is a step from some word that gets texts blocked.
_STUB = 3
# A reading may cost this much more than the likeliest. It may also be this much harder to see.
NEARLY, _AS_NEAR = 3.5, 1.5
_RENDERING, _LEAST_RENDERING_GAIN = 1.0, 8.0
_MENTION, _MOST_IN_A_MENTION = regex.compile(r"@\w+"), 3.0
_MOST_JUNK, _SHORTEST_CORE, _JUNK, _EACH_JUNK = 3, 5, 3.0, 1.5
_LONGEST_WITH_JUNK = 200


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


class Stretches(NamedTuple):
    text: str
    repairs: list[list[Repair]]
    """For each stretch in order, its readings, likeliest first."""
    oddities: Oddities
    searched: list[str]
    """The odd stretches as they are written, with a repair or not."""

    def repaired(self, repairs: Iterable[Repair]) -> str:
        pieces, copied = [], 0
        for repair in sorted(repairs):
            pieces += [self.text[copied : repair.start], repair.words]
            copied = repair.end
        return "".join(pieces) + self.text[copied:]

    def likeliest(self, most: int) -> list[tuple[Repair, ...]]:
        """The first has each stretch's best repair, the next each one's second best, and so on."""
        own = [[each for each in repairs if each.counts] for repairs in self.repairs]
        ranks = range(min(max(map(len, own), default=0), most))
        return [
            tuple(each[rank if rank < len(each) else 0] for each in own if each) for rank in ranks
        ]


def find_repairs(
    text: str,
    vocabulary: Vocabulary,
    deadline: Deadline,
    searches: Searches,
    is_foreign: bool = False,
) -> Stretches:
    """In one language. Of a text that `is_foreign`, only stubs and disguises are touched."""
    lower = in_lower_case(text, vocabulary.language)
    words = shown_words(lower, vocabulary)
    deadline.check()
    shown = " ".join(each.word for each in words)
    starts = [0, *accumulate(len(each.word) + 1 for each in words)]
    tokens = [
        token._replace(stays=True)
        if vocabulary.recall(_is_innocent, token.written)
        or (is_foreign and len(token.written) > _STUB and is_undisguised(token.written))
        else token
        for token in tokens_of(shown, vocabulary)
    ]

    def search(span: Span) -> Found:
        deadline.check()
        listed = searches.readings_of(span, vocabulary, deadline)
        found = [
            *listed,
            *as_compounds(listed, span.written, vocabulary),
            *literal_reading(span, listed, vocabulary),
            *_without_junk(span, vocabulary),
        ]
        if _MENTION.fullmatch(span.written):
            # Its @ may be an a, but with further changes some language has a word for any name.
            found = [each for each in found if _disguise(*each, vocabulary) <= _MOST_IN_A_MENTION]
        if len(span.written) <= _STUB:
            found = [(cost + _discount(own, vocabulary), own) for cost, own in found]
        cheapest = {own: cost for cost, own in sorted(found, reverse=True)}
        return sorted(
            (cost, own) for own, cost in cheapest.items() if cost < span.cost - LEAST_GAIN
        )

    def place(at: int) -> int:
        return bisect_right(starts, at) - 1

    searched = best_spans(spans := list(odd_spans(shown, tokens, vocabulary, deadline)), search)
    stretches, left = (
        [],
        {at for at, each in enumerate(words) if each.word != lower[each.start : each.end]},
    )
    for span, found in deadline.over(searched):
        start, end = span.tokens[0].start, span.tokens[-1].end
        first, last = place(start), place(end - 1)
        before, after = shown[starts[first] : start], shown[end : starts[last + 1] - 1]
        rendered = sum(
            _rendering_gain(lower, words[at], vocabulary)
            for at in left.intersection(range(first, last + 1))
        )
        repairs = [
            Repair(
                words[first].start,
                words[last].end,
                before + own + after,
                disguise,
                gain + rendered,
                counts,
            )
            for own, disguise, gain, counts in _weighed(span, found, vocabulary)
        ]
        if rendered:
            own = shown[starts[first] : starts[last + 1] - 1]
            repairs.append(Repair(words[first].start, words[last].end, own, _RENDERING, rendered))
        stretches.append(repairs)
        left.difference_update(range(first, last + 1))
    stretches += (
        [Repair(*words[at], _RENDERING, _rendering_gain(lower, words[at], vocabulary))]
        for at in left
    )

    def finished(repair: Repair) -> Repair:
        cased = in_case_of(text[repair.start : repair.end], repair.words, vocabulary.language)
        return repair._replace(words=cased, language=vocabulary.language)

    return Stretches(
        text,
        [list(map(finished, own)) for own in sorted(stretches)],
        oddities_of(lower, tokens, searched, vocabulary, lambda at: words[place(at)].start),
        [span.written for span in spans],
    )


def _is_innocent(written: str, vocabulary: Vocabulary) -> bool:
    """It looks odd, but is neither a disguise nor a planted synonym."""
    if vocabulary.is_common(written) or mixes_scripts(written):
        return False
    if is_in_a_caseless_script(written) and script_of(written[0]) != vocabulary.alphabet.script:
        # Unless it is the "fancy text" that borrows such letters for their shapes.
        letters = likeliest_letters(written, vocabulary.alphabet)
        return not (letters in vocabulary.readings and len(letters) >= len(written) > _STUB)
    return written in vocabulary.loanwords or is_never_a_word(written)


def _weighed(
    span: Span, found: Found, vocabulary: Vocabulary
) -> Iterator[tuple[str, float, float, bool]]:
    """That a word gets texts blocked may decide among readings that are as near, and no more."""
    disguises = [_disguise(cost, own, vocabulary) for cost, own in found]
    if len(span.written) <= _STUB:
        disguises = [
            cost - _discount(own, vocabulary)
            for cost, (_, own) in zip(disguises, found, strict=True)
        ]
        costs = [cost for cost, _ in found]
    else:
        costs = [cost + _discount(own, vocabulary) for cost, own in found]
    for (discounted, own), disguise, cost in zip(found, disguises, costs, strict=True):
        is_passed = any(
            nearer < disguise - _AS_NEAR and other < cost
            for nearer, other in zip(disguises, costs, strict=True)
        )
        yield own, disguise, span.cost - cost, discounted < found[0][0] + NEARLY and not is_passed


def _disguise(cost: float, words: str, vocabulary: Vocabulary) -> float:
    return max(cost - sum(map(vocabulary.reading_cost, words.split())), 0)


def _discount(words: str, vocabulary: Vocabulary) -> float:
    return sum(vocabulary.discounts.get(word, 0.0) for word in words.split())


def _without_junk(span: Span, vocabulary: Vocabulary) -> Found:
    """A word with stray characters stuck to its ends. The same ones on both sides cost less."""
    written, found = span.written, []
    if len(span.tokens) > 1 or len(written) > _LONGEST_WITH_JUNK or vocabulary.knows(written):
        return []
    for before, after in product(range(_MOST_JUNK + 1), repeat=2):
        core = written[before : len(written) - after]
        is_mirrored = sorted(written[:before]) == sorted(written[len(written) - after :])
        is_long_enough = len(core) >= max(_SHORTEST_CORE - is_mirrored, before + after + 1)
        if (
            before + after
            and is_long_enough
            and (word := likeliest_letters(core, vocabulary.alphabet)) in vocabulary.readings
        ):
            junk = _JUNK + _EACH_JUNK * (before if is_mirrored else 2 * (before + after))
            signs = sum(not is_letters(char) for char in core)
            found.append((junk + signs + vocabulary.readings[word], word))
    return found


def _rendering_gain(text: str, shown: Shown, vocabulary: Vocabulary) -> float:
    def cost(word: str) -> float:
        return sum(token.cost for token in tokens_of(word, vocabulary))

    return max(cost(text[shown.start : shown.end]) - cost(shown.word), _LEAST_RENDERING_GAIN)
