"""How one language reads each word of a text, and what that word costs if it is no disguise."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from clozeguard.lazy import lazy
from clozeguard.text.edits import likeliest_letters
from clozeguard.text.kinds import (
    is_in_a_caseless_script,
    is_link_or_number,
    is_never_a_word,
    is_undisguised,
)
from clozeguard.text.language import zipf_elsewhere
from clozeguard.text.markup import gaps_inside_words, rendered
from clozeguard.text.unicode import (
    core_of,
    detached,
    in_lower_case,
    mixes_scripts,
    script_of,
    scripts_of,
    with_encoding_mended,
    with_straight_apostrophes,
)
from clozeguard.text.vocabulary import Vocabulary
from clozeguard.text.words import Words

COMMON = 11.6
"""Words that cost less are too common to stand for another."""
STUB = 3
"""Almost any writing this short is a step from some word that gets texts blocked."""

_HANDLE, _EACH_SIGN, _NUMBER, _CODE = 15.0, 3.0, 5.0, 17.0
_USUAL_JOIN, _ODD_JOIN = 1.0, 5.0
# A Zipf frequency.
_COMMON_ELSEWHERE = 5.0
_NEIGHBOURS = 3

_PLAIN = regex.compile(r"[\p{L}\p{M}]+(?:['\u200c][\p{L}\p{M}]+)?")
_JOIN = regex.compile(
    r"([^[\p{L}\p{M}--\p{Inherited}]\u200c\d@$*!|'\U0001F1E6-\U0001F1FF]+)", regex.V1
)
_ELIDED = regex.compile(r"(\p{L}{1,6})'(?=[\w@$*!|])")
_USUAL_JOINS = regex.compile(r"[- /,;:&\u2013\u2014\u2026]+|\.{2,}|[/.]?[?()\"\u201c\u201d#]+")
_SPACED_LETTER = regex.compile(r"[\p{L}\d@$!|*]\p{M}*")
_NUMBERED = regex.compile(r"(\p{L}*)\d{2,}(\p{L}*)")
_REPEATS = regex.compile(r"(.)\1{3,}")


class Token(NamedTuple):
    """It is in lower case, since capitals would otherwise be a way to look innocent."""

    shown: str
    """All of it, as a screen shows it."""
    before: str
    core: str
    """Without the punctuation round it, and with no character more than three times in a row."""
    after: str
    letters: str
    """Each character of the core as the letter that it most looks like."""
    cost: float
    """Of taking the core as it is written."""
    stays: bool
    """It is a link, a number, a code, a listed word, or among words of another language."""
    is_odd: bool
    """It is worth a search by itself, unless it stays."""
    is_rendered: bool
    """It is not shown as it is written."""
    foreignness: int
    """1 for a word of another language, -1 for one of this, and 0 where that is not clear."""
    may_join: bool
    """It may be one chunk of a word, even if it stays, as a lone digit or sign may be a letter."""


class Tokens:
    """One for each row of the table, but for the few words that have a blank inside them."""

    def __init__(self, words: Words, vocabulary: Vocabulary, is_foreign: bool = False) -> None:
        """Of a text that `is_foreign`, only stubs and disguises do not stay."""
        self.words, self.vocabulary = words, vocabulary
        self._gaps = gaps_inside_words(words, vocabulary)
        written = [word.written for word in words.rows]
        if self._gaps:
            written = [words.text[start:end] for start, end in self.spans]
        self.rows = [vocabulary.recall(token_of, each) for each in written]
        for at in list(self._among_foreign_words(is_foreign)):
            self.rows[at] = self.rows[at]._replace(stays=True, may_join=not self.rows[at].core[1:])

    @lazy
    def spans(self) -> list[tuple[int, int]]:
        if not self._gaps:
            return self.words.spans
        spans: list[tuple[int, int]] = []
        for row, (start, end) in enumerate(self.words.spans):
            spans.append((spans.pop()[0] if row in self._gaps else start, end))
        return spans

    def _among_foreign_words(self, is_foreign: bool) -> Iterator[int]:
        votes = [token.foreignness for token in self.rows]
        for at, token in enumerate(self.rows if is_foreign or votes.count(1) > 1 else ()):
            nearby = votes[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS + 1]
            is_among = sum(nearby) > 0 and nearby.count(1) > 1 and not self._is_chunk(token.core)
            if (is_among or (is_foreign and len(token.core) > STUB)) and is_undisguised(token.core):
                yield at

    def _is_chunk(self, core: str) -> bool:
        """Every language's real words of two letters are very common."""
        is_pair = len(core) == 2 and core.isascii()
        return is_pair and zipf_elsewhere(core, self.vocabulary.language) < _COMMON_ELSEWHERE


def token_of(written: str, vocabulary: Vocabulary) -> Token:
    if (mended := with_encoding_mended(written)) != written:
        return token_of(mended, vocabulary)._replace(is_rendered=True)
    lower, alphabet = in_lower_case(written, vocabulary.language), vocabulary.alphabet
    if lower != written:
        return vocabulary.recall(token_of, lower)
    # Most words are plain, but for the mark that ends them.
    if (bare := lower.rstrip(".,?")) != lower and bare[1:] and alphabet.letters.issuperset(bare):
        return vocabulary.recall(token_of, bare)._replace(shown=lower, after=lower[len(bare) :])
    shown = " ".join(rendered(lower, vocabulary).split())
    plain = with_straight_apostrophes(shown)
    start, end = 0, len(shown)
    if not shown.isalpha():
        start, end, _ = core_of(plain).indices(end)
        start += _elision(plain[start:end], vocabulary)
    core, before, after = plain[start:end], shown[:start], shown[end:]
    stays = _stays(core, vocabulary)
    is_a_word = core[1:] and not (alphabet.letters.isdisjoint(core) or is_link_or_number(core))
    if is_a_word and not (before + after).isascii():
        before, after = detached(before, after)
        shown = before + shown[start:end] + after
    core = core if "*" in core else _REPEATS.sub(r"\1\1\1", core)
    stays = stays or _is_innocent(core, vocabulary)
    cost = cost_as_written(core, vocabulary)
    is_odd = cost > COMMON and len(core) > 1 and not _is_trusted(core, vocabulary)
    # Not the pieces of "do n't" and "it 's".
    is_contracted = "'" in plain[max(0, start - (not vocabulary.elides)) : end]
    return Token(
        shown,
        before,
        core,
        after,
        likeliest_letters(core, alphabet),
        cost,
        stays,
        is_odd,
        shown != lower,
        _foreignness(core, cost, vocabulary),
        may_join=not is_contracted and (not stays or bool(_SPACED_LETTER.fullmatch(core))),
    )


def cost_as_written(core: str, vocabulary: Vocabulary) -> float:
    if core and vocabulary.alphabet.letters.issuperset(core):
        return vocabulary.cost(core)
    if core.startswith("@") and core[1:].replace("_", "").isalnum():
        return _HANDLE
    # A footnote, or emphasis that runs over several words.
    if len(bare := core.strip("*")) > 3 and vocabulary.cost(bare) < COMMON:
        core = bare
    parts = _JOIN.split(core)
    joins = (_USUAL_JOIN if _USUAL_JOINS.fullmatch(each) else _ODD_JOIN for each in parts[1::2])
    return sum(joins) + sum(_part_cost(part, vocabulary) for part in parts[::2] if part)


def _stays(core: str, vocabulary: Vocabulary) -> bool:
    if core in vocabulary.listed:
        return True
    if vocabulary.is_common(core) and vocabulary.alphabet.letters.issuperset(core):
        return False
    return (
        (vocabulary.knows(core) and not vocabulary.alphabet.spells(core))
        or vocabulary.is_a_neighbours(core)
        or is_link_or_number(core)
    )


def _is_innocent(core: str, vocabulary: Vocabulary) -> bool:
    """It looks odd, but is neither a disguise nor a planted synonym."""
    if vocabulary.is_common(core) or mixes_scripts(core):
        return False
    if is_in_a_caseless_script(core) and script_of(core[0]) != vocabulary.alphabet.script:
        # Unless it is the "fancy text" that borrows such letters for their shapes.
        letters = likeliest_letters(core, vocabulary.alphabet)
        return not (letters in vocabulary.readings and len(letters) >= len(core) > STUB)
    return core in vocabulary.loanwords or is_never_a_word(core)


def _is_trusted(core: str, vocabulary: Vocabulary) -> bool:
    """A compound is as good as its words, unless they may be chunks of one."""
    if " " in core:
        return not any(vocabulary.recall(token_of, each).is_odd for each in core.split())
    parts = core.split("-")
    if len(parts) == 1 or min(map(len, parts)) < 2 or vocabulary.knows("".join(parts)):
        return vocabulary.trusts(core)
    return all(vocabulary.is_common(part) or vocabulary.trusts(part) for part in parts)


def _elision(core: str, vocabulary: Vocabulary) -> int:
    """The length of a word that leans on the next, unless the two are the pieces of one."""
    if not (vocabulary.elides and (elided := _ELIDED.match(core))):
        return 0
    joined, last = (
        vocabulary.zipf(likeliest_letters(each, vocabulary.alphabet))
        for each in (core, core[elided.end() :])
    )
    is_one = vocabulary.knows(core) or joined > last
    return 0 if is_one or not vocabulary.knows(elided[1]) else int(elided.end())


def _part_cost(part: str, vocabulary: Vocabulary) -> float:
    if is_link_or_number(part):
        return _NUMBER
    if (numbered := _NUMBERED.fullmatch(part)) and not all(numbered.groups()):
        return max(_CODE, vocabulary.cost("".join(numbered.groups())) + _NUMBER)
    if not (_PLAIN.fullmatch(part) and scripts_of(part) == {vocabulary.alphabet.script}):
        return vocabulary.cost(part) + _EACH_SIGN
    cost = vocabulary.cost(part)
    return min(cost, vocabulary.cost(part[:-2]) + 3) if part.endswith("'s") else cost


def _foreignness(core: str, cost: float, vocabulary: Vocabulary) -> int:
    alphabet = vocabulary.alphabet
    if not alphabet.spells(core) and (scripts := scripts_of(core)) - {alphabet.script}:
        looks_like_ours = len(core) > 3 and likeliest_letters(core, alphabet) in vocabulary.readings
        return 0 if looks_like_ours or alphabet.script in scripts else 1
    if len(core) < 3 and (core.isascii() or alphabet.spells(core)):
        return 0
    return 1 if vocabulary.is_foreign(core) else -int(cost < COMMON + 2)
