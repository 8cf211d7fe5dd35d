"""Finds the stretches of a text that may be a word in disguise. It takes only look-ups."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.text.tokens import Token, Tokens
from clozeguard.text.unicode import is_letters, mixes_scripts, scripts_of
from clozeguard.text.vocabulary import Vocabulary

_COMMON_CHUNK = 9.5
_MOST_CHUNKS, _LONGEST_CHUNK_IN_A_RUN, _SHORTEST_RUN = 4, 3, 3

Chain = Sequence[tuple[int, Token]]
"""Tokens with nothing but space between them, each with its row."""


class Stretch(NamedTuple):
    first: int
    last: int
    """The rows of its tokens."""
    written: str
    cost: float
    """Of taking it as it is written."""


def odd_stretches(tokens: Tokens, deadline: Deadline = NO_DEADLINE) -> Iterator[Stretch]:
    """Odd words, chunks that join up to a word, and runs of tiny chunks. They may overlap."""
    # Another script's letters are mostly symbols or names, unless they stand among look-alikes.
    is_mixed = mixes_scripts(tokens.words.text)
    for at, token in enumerate(tokens.rows):
        may_pass_for_ours = is_mixed and token.core.isalpha() and token.core != token.letters
        is_look_alike = may_pass_for_ours and tokens.vocabulary.is_common(token.letters)
        if (token.is_odd and not token.stays) or is_look_alike:
            yield Stretch(at, at, token.core, token.cost)
    for chain in deadline.over(_chains(tokens.rows)):
        if chain[1:]:
            yield from _chunks(chain, tokens.vocabulary)
            yield from _runs(chain)


def _chains(tokens: Sequence[Token]) -> Iterator[Chain]:
    chain: list[tuple[int, Token]] = []
    for at, token in enumerate(tokens):
        if not token.shown:
            continue
        if chain and (token.before or chain[-1][1].after or not token.may_join):
            yield chain
            chain = []
        if token.may_join:
            chain.append((at, token))
    yield chain


def _chunks(chain: Chain, vocabulary: Vocabulary) -> Iterator[Stretch]:
    readings = vocabulary.readings
    for first, (_, token) in enumerate(chain):
        joined = token.letters
        for last, (_, following) in enumerate(chain[first + 1 : first + _MOST_CHUNKS], first + 1):
            if (joined := joined + following.letters) in readings:
                found = _stretch(chain[first : last + 1])
                is_likelier = readings[joined] < found.cost and len(found.written) > _SHORTEST_RUN
                if is_likelier and vocabulary.alphabet.script in scripts_of(found.written):
                    yield found


def _runs(chain: Chain, longest: int = _LONGEST_CHUNK_IN_A_RUN) -> Iterator[Stretch]:
    """Of single characters, and of chunks that are not mostly common words."""
    first = 0
    for end in [*(at for at, (_, each) in enumerate(chain) if each.core[longest:]), len(chain)]:
        if end - first >= _SHORTEST_RUN:
            run = [token for _, token in chain[first:end]]
            if (widest := max(len(token.core) for token in run)) > 1:
                yield from _runs(chain[first:end], widest - 1)
            is_odd = widest == 1 or sum(token.cost > _COMMON_CHUNK for token in run) >= 2
            if is_odd and 2 * sum(is_letters(e.core) and not e.stays for e in run) >= len(run):
                yield _stretch(chain[first:end])
        first = end + 1


def _stretch(chain: Chain) -> Stretch:
    written = " ".join(token.core for _, token in chain)
    return Stretch(chain[0][0], chain[-1][0], written, sum(token.cost for _, token in chain))
