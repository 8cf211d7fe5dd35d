"""Digests by which a post is recognised again, however it is spelt.

Real words mean themselves: "fall" is no spelling of "fail". So a post that is plainly written is
known only by its own words, and letters count only where some word is odd.
"""

import re
from collections.abc import Iterator

from clozeguard.deadline import Deadline
from clozeguard.text.fingerprints import digest
from clozeguard.text.reader import Reader
from clozeguard.text.unicode import as_shown, letters_of
from clozeguard.text.vocabulary import Vocabulary
from clozeguard.text.words import Words, keys_of

_REAL_WORD = 3.0
# In letters. One slip turns a shorter post or word into another, and a longer one has many.
_SHORTEST_POST, _SHORTEST_WORD, _LONGEST_POST = 6, 3, 200
_LONGEST_READ, _MOST_READINGS = 2000, 4
_STRETCH = re.compile(r"(.)\1{2,}")


def post_key(text: str) -> str:
    """Case, accents, styles, punctuation and emoji make no post new."""
    keys = keys_of(text)
    return digest(" ".join([key for key in keys if any(map(str.isalnum, key))] or keys))


def spellings_to_keep(text: str) -> list[str]:
    """Its letters, and those with any one left out."""
    if not (letters := "".join(map(_letters, text.split()))):
        return []
    slips = _with_one_left_out(letters, range(len(letters)))
    return sorted({digest(f"={letters}"), *(digest(f"~{each}") for each in slips)})


def spellings_to_seek(text: str, vocabulary: Vocabulary, deadline: Deadline) -> Iterator[str]:
    """Those that `spellings_to_keep` has for any post which this text respells."""
    words = [(_letters(word.written), _is_odd(word.key, vocabulary)) for word in Words(text).rows]
    if not any(own and is_odd for own, is_odd in words):
        return
    letters = "".join(own for own, _ in words)
    readings = {letters, *(_STRETCH.sub(kept, letters) for kept in (r"\1", r"\1\1"))}
    if len(text) <= _LONGEST_READ:
        repairs = Reader.of(text, vocabulary, deadline).repairs
        plain = map(repairs.applied, repairs.likeliest(_MOST_READINGS))
        readings.update("".join(map(_letters, each.split())) for each in plain)
    yield from (digest(f"={each}") for each in readings)
    may_slip = [is_odd and len(own) >= _SHORTEST_WORD for own, is_odd in words for _ in own]
    if places := [at for at, own in enumerate(may_slip) if own]:
        yield digest(f"~{letters}")
        for each in _with_one_left_out(letters, places):
            yield from (digest(f"={each}"), digest(f"~{each}"))


def _with_one_left_out(letters: str, places: range | list[int]) -> list[str]:
    is_usable = _SHORTEST_POST <= len(letters) <= _LONGEST_POST
    return [letters[:at] + letters[at + 1 :] for at in places] if is_usable else []


def _is_odd(key: str, vocabulary: Vocabulary) -> bool:
    if len(key) == 1:
        return key not in "ai"
    return not key.isdecimal() and vocabulary.zipf(key) < _REAL_WORD


def _letters(word: str) -> str:
    return letters_of(as_shown(word))
