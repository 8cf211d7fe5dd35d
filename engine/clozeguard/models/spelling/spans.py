"""Finds the stretches of a text that may be disguised, and what each costs if it is not."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import regex

from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.models.spelling.alphabet import is_letters, scripts_of
from clozeguard.models.spelling.languages import zipf_elsewhere
from clozeguard.models.spelling.vocabulary import Vocabulary
from clozeguard.models.spelling.weights import likeliest_letters

# Words that cost less than this are too common to stand for another.
_COMMON, _COMMON_CHUNK = 11.6, 9.5
_NAME_DISCOUNT, _HANDLE, _ODD_CASE, _EACH_SIGN = 2.5, 15.0, 6.0, 3.0
_NUMBER, _CODE = 5.0, 17.0
_USUAL_JOIN, _ODD_JOIN = 1.0, 5.0
_MOST_CHUNKS, _LONGEST_CHUNK_IN_A_RUN, _SHORTEST_RUN = 4, 3, 3
# A Zipf frequency.
_COMMON_ELSEWHERE = 5.0
_NEIGHBOURS = 3

# Marks that belong to a script, such as Hindi's vowels, are letters.
_EDGE = r"\p{P}\p{S}\p{Inherited}\p{Cf}\p{Cc}"
_LETTER_LIKE = r"@$*\u2202\u20ae\u20b3\u20b4\u20ac\u00a3\u00a2\u00a5\u00a7\U0001F1E6-\U0001F1FF"
# Punctuation round a word is no part of it, unless it may be a letter.
_LEADING = regex.compile(
    rf"(?:\*++(?=[^*]++\*++\W*+$)|[[{_EDGE}]--[{_LETTER_LIKE}!|+\\/]])*", regex.V1
)
_TRAILING = regex.compile(rf"(?r)[[{_EDGE}]--[{_LETTER_LIKE}|+]]*$", regex.V1)
_STAYS = regex.compile(
    r"(?:https?://|www\.).+"
    r"|[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
    r"|(?:[\w-]+\.)+(?:com|org|net|edu|gov|io|co|uk|de|ly)(?:/.*)?"
    r"|\p{Sc}?\d[\d.,:/%+x-]*(?:st|nd|rd|th|'?s|[ap]m|[kmgt]b?|[bdp]|[ckm]m|kg|mph|hrs?|yrs?|min)?"
    r"|[^\p{L}\d\U0001F1E6-\U0001F1FF]*"
    r"|([\U0001F1E6-\U0001F1FF]{2})\1*",
    regex.IGNORECASE,
)
_PLAIN = regex.compile(r"[\p{L}\p{M}]+(?:['\u200c][\p{L}\p{M}]+)?")
_JOIN = regex.compile(
    r"([^[\p{L}\p{M}--\p{Inherited}]\u200c\d@$*!|'\U0001F1E6-\U0001F1FF]+)", regex.V1
)
_ELIDED = regex.compile(r"(\p{L}{1,6})['\u2019](?=[\w@$*!|])")
_USUAL_JOINS = regex.compile(r"[-/,;:&\u2013\u2014\u2026]+|\.{2,}|[/.]?[?()\"\u201c\u201d#]+")
_SPACED_LETTER = regex.compile(r"[\p{L}\d@$!|*]\p{M}*")
_NUMBERED = regex.compile(r"(\p{L}*)\d{2,}(\p{L}*)")
_RUN = regex.compile(r"\S+")
_STRETCH = regex.compile(r"(.)\1{3,}", regex.IGNORECASE)


class Token(NamedTuple):
    """A run of non-whitespace, less the punctuation round it."""

    start: int
    end: int
    written: str
    """With no character more than three times in a row."""
    cost: float
    """Of taking it as it is written."""
    stays: bool
    """It is a link, a number, a listed word, or among words of another language."""


class Span(NamedTuple):
    tokens: Sequence[Token]
    written: str
    cost: float


def tokens_of(text: str, vocabulary: Vocabulary) -> list[Token]:
    tokens, votes = [], []
    for match in _RUN.finditer(text):
        (start, end, *rest), vote = vocabulary.recall(_token_and_vote, match[0])
        tokens.append(Token(match.start() + start, match.start() + end, *rest))  # type: ignore[arg-type]
        votes.append(vote)
    for place, token in enumerate(tokens if 1 in votes else ()):
        nearby = votes[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS + 1]
        if sum(nearby) <= 0:
            continue
        if sum(vote > 0 for vote in nearby) > 1 and _may_be_foreign(token.written, vocabulary):
            tokens[place] = token._replace(stays=True)
    return tokens


def is_undisguised(written: str) -> bool:
    """It could be a word of some language: letters alone, of one script."""
    return is_letters(written.replace("'", "")) and len(scripts_of(written)) == 1


def _may_be_foreign(written: str, vocabulary: Vocabulary) -> bool:
    """Every language's real words of two letters are very common. Any other is a chunk."""
    is_chunk = len(written) == 2 and written.isascii()
    if is_chunk and zipf_elsewhere(written.lower(), vocabulary.language) < _COMMON_ELSEWHERE:
        return False
    return is_undisguised(written)


def odd_spans(
    text: str, tokens: Sequence[Token], vocabulary: Vocabulary, deadline: Deadline = NO_DEADLINE
) -> Iterator[Span]:
    """Odd words, chunks that join up to a word, and runs of tiny chunks. They may overlap."""
    alphabet = vocabulary.alphabet
    for token in tokens:
        is_odd = not token.stays and token.cost > _COMMON and len(token.written) > 1
        if is_odd and not all(map(vocabulary.trusts, _uncommon_parts(token, vocabulary))):
            yield _span([token])
    for chain in deadline.over(_chains(text, tokens, vocabulary.elides)):
        letters = [likeliest_letters(token.written, alphabet) for token in chain]
        for first in deadline.over(range(len(chain))):
            for last in range(first + 2, min(first + _MOST_CHUNKS, len(chain)) + 1):
                if not vocabulary.beginnings[joined := "".join(letters[first:last])]:
                    break
                span = _span(chain[first:last])
                is_likelier = vocabulary.readings.get(joined, span.cost) < span.cost
                is_long = len(span.written) > _SHORTEST_RUN
                if is_likelier and is_long and alphabet.script in scripts_of(span.written):
                    yield span
        yield from _runs(chain)


def _uncommon_parts(token: Token, vocabulary: Vocabulary) -> list[str]:
    """A compound is as good as its words, unless they may be chunks of one."""
    whole = token.written.lower()
    parts = whole.split("-")
    if len(parts) == 1 or min(map(len, parts)) < 2 or vocabulary.knows("".join(parts)):
        return [whole]
    return [part for part in parts if not vocabulary.is_common(part)]


def _chains(text: str, tokens: Sequence[Token], elides: bool) -> Iterator[list[Token]]:
    """Tokens with nothing but space between them. A lone digit or sign may be a spaced letter."""
    chain: list[Token] = []
    for token in tokens:
        is_link = bool(_SPACED_LETTER.fullmatch(token.written)) or not token.stays
        # Not the pieces of "do n't" and "it 's".
        is_link &= "'" not in text[max(0, token.start - (not elides)) : token.end]
        if chain and not (is_link and text[chain[-1].end : token.start].isspace()):
            yield chain
            chain = []
        chain += [token] * is_link
    yield chain


def _runs(chain: Sequence[Token]) -> Iterator[Span]:
    """Of single characters, and of chunks that are not mostly common words."""
    seen = set()
    for longest in range(1, _LONGEST_CHUNK_IN_A_RUN + 1):
        for is_tiny, group in groupby(chain, lambda token: len(token.written) <= longest):  # noqa: B023
            run = tuple(group)
            if not is_tiny or len(run) < _SHORTEST_RUN:
                continue
            is_odd = longest == 1 or sum(token.cost > _COMMON_CHUNK for token in run) >= 2
            letters = sum(is_letters(token.written) and not token.stays for token in run)
            if is_odd and 2 * letters >= len(run) and run not in seen:
                yield _span(run)
                seen.add(run)


def _span(tokens: Sequence[Token]) -> Span:
    written = " ".join(token.written for token in tokens)
    return Span(tokens, written, sum(token.cost for token in tokens))


def _token_and_vote(word: str, vocabulary: Vocabulary) -> tuple[Token, int]:
    token = _token(word, vocabulary)
    return token, _foreignness(token, vocabulary)


def _token(word: str, vocabulary: Vocabulary) -> Token:
    alphabet = vocabulary.alphabet
    if vocabulary.is_common(word) and alphabet.letters.issuperset(word):
        # Most words are like this, and need none of the rest.
        return Token(0, len(word), word, vocabulary.cost(word), word in vocabulary.listed)
    lead = _LEADING.match(word).end() if len(word) > 1 else 0
    lead += _elision(word[lead:], vocabulary)
    core = word[lead:]
    if len(core) > 1:
        core = core[: _TRAILING.search(core).start()]
        core = core.rstrip("*") if "*" in word[:lead] else core
    written = _STRETCH.sub(r"\1\1\1", core) if "*" not in core else core
    written = written.replace("\u2019", "'").replace("\u2018", "'")
    lower = written.lower()
    stays = (
        lower in vocabulary.listed
        or (vocabulary.knows(lower) and not alphabet.spells(lower))
        or vocabulary.is_a_neighbours(lower)
        or bool(_STAYS.fullmatch(core[:300]))
    )
    return Token(lead, lead + len(core), written, _cost(written, vocabulary), stays)


def _elision(word: str, vocabulary: Vocabulary) -> int:
    """The length of a word that leans on the next, unless the two are the pieces of one."""
    if not (vocabulary.elides and (elided := _ELIDED.match(word))):
        return 0
    whole = word[: _TRAILING.search(word).start()].lower().replace("\u2019", "'")
    joined, last = (
        vocabulary.zipf(likeliest_letters(each, vocabulary.alphabet))
        for each in (whole, whole[elided.end() :])
    )
    is_one = vocabulary.knows(whole) or joined > last
    return 0 if is_one or not vocabulary.knows(elided[1].lower()) else int(elided.end())


def _cost(written: str, vocabulary: Vocabulary) -> float:
    if written.startswith("@") and written[1:].replace("_", "").isalnum():
        return _HANDLE
    # A footnote, or emphasis that runs over several words.
    if len(bare := written.strip("*")) > 3 and vocabulary.cost(bare.lower()) < _COMMON:
        written = bare
    parts = _JOIN.split(written)
    joins = (_USUAL_JOIN if _USUAL_JOINS.fullmatch(each) else _ODD_JOIN for each in parts[1::2])
    return sum(joins) + sum(_word_cost(part, vocabulary) for part in parts[::2] if part)


def _word_cost(word: str, vocabulary: Vocabulary) -> float:
    lower = word.lower()
    if _STAYS.fullmatch(word):
        return _NUMBER
    if (numbered := _NUMBERED.fullmatch(lower)) and not all(numbered.groups()):
        return max(_CODE, vocabulary.cost("".join(numbered.groups())) + _NUMBER)
    if not (_PLAIN.fullmatch(word) and scripts_of(word) == {vocabulary.alphabet.script}):
        return vocabulary.cost(lower) + _EACH_SIGN
    cost = min(vocabulary.cost(lower), vocabulary.cost(lower.removesuffix("'s")) + 3)
    if sum(one.isupper() != other.isupper() for one, other in pairwise(word[1:])) > 2:
        return cost + _ODD_CASE
    return cost - _NAME_DISCOUNT * (word.istitle() and cost > _COMMON)


def _foreignness(token: Token, vocabulary: Vocabulary) -> int:
    """1 for a word of another language, -1 for one of this, and 0 where that is not clear."""
    lower, alphabet = token.written.lower(), vocabulary.alphabet
    if (scripts := scripts_of(lower)) - {alphabet.script}:
        letters = likeliest_letters(token.written, alphabet)
        looks_like_ours = len(lower) > 3 and letters in vocabulary.readings
        return 0 if looks_like_ours or alphabet.script in scripts else 1
    if len(lower) < 3 and (lower.isascii() or alphabet.spells(lower)):
        return 0
    return 1 if vocabulary.is_foreign(lower) else -int(token.cost < _COMMON + 2)
