"""Reads a text in each language that it may be in, and joins what they find."""

from collections.abc import Iterator, Sequence

from clozeguard.deadline import Deadline
from clozeguard.models.spelling.languages import Identified
from clozeguard.models.spelling.reader import Searches
from clozeguard.models.spelling.repairs import NEARLY, Repair, Stretches, find_repairs
from clozeguard.models.spelling.vocabularies import Vocabularies
from clozeguard.models.spelling.vocabulary import Vocabulary
from clozeguard.models.spelling.weights import likeliest_letters

# The most that it costs for a word to be in another language than those round it.
_SWITCH = 3.0
_SHORTEST_BORROWED, _COMMON = 4, 3.5


def find_all_repairs(
    text: str,
    identified: Identified,
    vocabularies: Vocabularies,
    deadline: Deadline,
    searches: Searches,
) -> Stretches:
    def read_in(language: str) -> Stretches:
        is_foreign = language not in identified.possible
        return find_repairs(text, vocabularies[language], deadline, searches, is_foreign)

    first = next(iter(identified.possible or vocabularies))
    read = {first: read_in(first)}
    for language, vocabulary in vocabularies.items():
        if language != first and (
            language in identified.possible
            or _hides_a_word_of(vocabulary, read[first].searched, vocabularies[first])
        ):
            read[language] = read_in(language)
    if len(read) == 1:
        return read[first]
    stretches = [
        [each._replace(gain=each.gain - lag) for each in repairs]
        for language, own in read.items()
        for lag in [min(identified.possible.get(language, _SWITCH), _SWITCH)]
        for repairs in own.repairs
    ]
    return read[first]._replace(repairs=sorted(_joined(stretches)))


def _hides_a_word_of(other: Vocabulary, searched: Sequence[str], own: Vocabulary) -> bool:
    """A disguise may be all that a text has of a language. It is a look-up, and no search."""
    for written in searched:
        word = likeliest_letters(written, other.alphabet)
        is_disguised = word != written and len(word) >= _SHORTEST_BORROWED
        # A mention is read with its @ as an a, and some language has almost any such word.
        least = _COMMON if written[0] == "@" else 0
        if is_disguised and other.zipf(word) > max(own.zipf(word), least):
            return True
    return False


def _joined(stretches: list[list[Repair]]) -> Iterator[list[Repair]]:
    """Of stretches that overlap, the one that gains most. The same stretch pools its readings."""
    pooled: dict[tuple[int, int], list[Repair]] = {}
    for repairs in sorted(stretches, key=lambda own: -own[0].gain):
        pooled.setdefault(repairs[0][:2], []).extend(repairs)
    taken: set[int] = set()
    for place, repairs in pooled.items():
        if taken.isdisjoint(range(*place)):
            taken.update(range(*place))
            best, distinct = repairs[0], dict[str, Repair]()
            for each in repairs:
                is_near = each.language == best.language or each.gain > best.gain - NEARLY
                distinct.setdefault(each.words, each._replace(counts=each.counts and is_near))
            yield list(distinct.values())
