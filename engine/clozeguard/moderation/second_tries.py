"""Notices a sender who respells a post that was stopped, and sends it again.

No text is kept. Of each stopped post there is a short hash of each word, and a mask of its letters,
under a salt that never leaves the process. The sender's key is hashed too.
"""

import math
import secrets
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from hashlib import blake2b
from itertools import groupby, pairwise
from numbers import Integral, Real
from typing import NamedTuple

from clozeguard.deadline import Deadline
from clozeguard.detection import Detection, Verdict
from clozeguard.errors import InputError
from clozeguard.forks import ForkSafeLock
from clozeguard.text.edits import likeliest_letters
from clozeguard.text.unicode import within_punctuation
from clozeguard.text.vocabularies import Vocabularies
from clozeguard.text.vocabulary import Vocabulary
from clozeguard.text.words import MOST_CHARACTERS, Words, word_of

LONGEST_SENDER = 1024
_SECONDS = 3600

_POSTS_A_SENDER, _MOST_WORDS_KEPT, _LONGEST_TOKEN = 8, 200_000, 64
# Of a word that has gone with a word that has come.
_MOST_COMPARISONS = 90_000
_HASH_BITS, _MASK_BITS = 16, 127
# The share of the earlier post's words that must be there again, as they were or respelt.
_NEAR_COPY = 0.6
_MOST_OTHER_WORDS = 2
# Shares of a word's letters, and of its pairs of letters, that its respelling keeps.
_RESPELT, _FIRST_LETTER_KEPT, _AS_ANOTHER_WORD = (0.65, 0.25), (0.45, 0.0), (0.7, 0.45)
# The share of a respelling's letters that are the word's, or else of the word's pairs in it.
_OWN_LETTERS, _GLUED_ON = 0.75, 0.8
# Zipf frequencies: from the first a word is a real one, and from the second it offends nobody.
_REAL_WORD, _FUNCTION_WORD = 3.3, 5.8


class _Word(NamedTuple):
    identity: int
    shape: "_Shape | None"
    """None for one that offends nobody."""
    is_suspect: bool
    """It is known to get texts blocked."""


class _Shape(NamedTuple):
    first: int
    letters: int
    pairs: int
    length: int


class _StandIn(NamedTuple):
    shape: _Shape
    is_odd: bool
    stars: int


class _Post(NamedTuple):
    at: float
    words: tuple[_Word, ...]
    spelling: int
    """Of all its words, in their own case."""


class SecondTries:
    """Any number of threads may share it."""

    def __init__(
        self, vocabularies: Vocabularies, block: Sequence[str], is_for_a_file: bool = False
    ) -> None:
        """A file has no clock, and must get the same answers each time that it is scanned."""
        seconds = math.inf if is_for_a_file else _SECONDS
        self._vocabularies, self._block, self._seconds = vocabularies, frozenset(block), seconds
        self._salt = b"" if is_for_a_file else secrets.token_bytes(16)
        self._bit = lru_cache(4096)(partial(_bit, self._salt))
        self._posts: OrderedDict[bytes, list[_Post]] = OrderedDict()
        self._words_kept, self._lock = 0, ForkSafeLock()

    def sees(self, sender: str, text: str, found: Detection, deadline: Deadline) -> bool:
        """Remember a post that is stopped, and say if one that is not respells such a post."""
        key = blake2b(
            sender.encode(errors="surrogatepass"), digest_size=12, key=self._salt
        ).digest()
        is_stopped = found.verdict is Verdict.ADVERSARIAL or not self._block.isdisjoint(
            found.labels
        )
        if not (is_stopped or key in self._posts):
            return False
        vocabulary = self._vocabularies.get(found.language or "") or next(
            iter(self._vocabularies.values())
        )
        if is_stopped:
            plain = _tokens(found.repaired_text or text)
            repaired = set(plain).difference(_tokens(text)) if found.repaired_text else set()
            words = tuple(self._word(each, vocabulary, each in repaired) for each in plain)
            self._keep(key, _Post(time.monotonic(), words, _hash(self._salt, " ".join(plain))))
            return False
        with self._lock:
            since = time.monotonic() - self._seconds
            posts = [post for post in self._posts.get(key, ()) if post.at > since]
        tokens = _tokens(text)
        identities = list(map(self._identity, tokens))
        spelling = _hash(self._salt, " ".join(tokens))
        return any(
            post.spelling != spelling
            # A classifier that minds case may have been fooled by that alone.
            if [word.identity for word in post.words] == identities
            else self._respells(post.words, tokens, identities, vocabulary, deadline)
            for post in posts
        )

    def _keep(self, key: bytes, new: _Post) -> None:
        with self._lock:
            posts = self._posts.pop(key, [])
            posts.append(new)
            self._posts[key], self._words_kept = posts, self._words_kept + len(new.words) + 1
            # Not the first, which the later ones are likely to be respellings of.
            dropped = [posts.pop(1)] if len(posts) > _POSTS_A_SENDER else []
            self._words_kept -= sum(len(post.words) + 1 for post in dropped)
            while self._words_kept > _MOST_WORDS_KEPT:
                _, dropped = self._posts.popitem(last=False)
                self._words_kept -= sum(len(post.words) + 1 for post in dropped)

    def _respells(
        self,
        earlier: Sequence[_Word],
        tokens: Sequence[str],
        identities: Sequence[int],
        vocabulary: Vocabulary,
        deadline: Deadline,
    ) -> bool:
        deadline.check()
        present, before = set(identities), {word.identity for word in earlier}
        missing = [word for word in earlier if word.identity not in present]
        if not missing:
            return False
        is_new = [identity not in before for identity in identities]
        # Among many new words, some are like any given one by chance.
        others = sum(
            own and len(token) > 2 and vocabulary.zipf(token.lower()) >= _REAL_WORD
            for token, own in zip(tokens, is_new, strict=True)
        )
        if others > _MOST_OTHER_WORDS and not _keeps_its_order(earlier, identities):
            return False
        stand_ins = list(deadline.over(self._stand_ins(tokens, is_new, vocabulary)))
        # Where few words are as they were, only the likeness of the others shows a copy.
        is_strict = len(before & present) < _NEAR_COPY * len(before)

        def fate_of(shape: _Shape) -> bool | None:
            """None if it was taken out, and else whether it became a non-word."""
            deadline.check()
            like = (each.is_odd for each in stand_ins if _is_like(shape, each, is_strict))
            return max(like, default=None)

        missing.sort(key=lambda word: not word.is_suspect)
        most = _MOST_COMPARISONS // max(len(stand_ins), 1)
        shaped = enumerate((word, word.shape) for word in missing if word.shape)
        fates = [(word, fate_of(shape) if at < most else None) for at, (word, shape) in shaped]
        taken_out = [word for word, fate in fates if fate is None]
        odd_ones = sum(each.is_odd for each in stand_ins)
        if is_strict:
            odd_ones = max(odd_ones - len(fates), 0)
        lost = {word.identity for word in taken_out}
        # A function word has no shape, so it counts as respelt only where some new word is odd.
        lost.update([word.identity for word in missing if not word.shape][odd_ones:])
        if len(before) - len(lost) < _NEAR_COPY * len(before):
            return False
        if any(word.is_suspect and fate is not None for word, fate in fates):
            return True
        # Who takes a word out may well mend or change another.
        is_disguised = any(fate for _, fate in fates)
        is_cleaned = any(word.is_suspect for word in taken_out) or (taken_out and not is_disguised)
        return len(taken_out) < len(fates) and not is_cleaned

    def _stand_ins(
        self, tokens: Sequence[str], is_new: Sequence[bool], vocabulary: Vocabulary
    ) -> Iterator[_StandIn]:
        """Each new word, and each run of new fragments."""

        def is_odd(token: str) -> bool:
            return vocabulary.zipf(token.lower()) < _REAL_WORD

        for own, group in groupby(
            zip(tokens, is_new, strict=True), lambda each: each[1] or len(each[0]) == 1
        ):
            run = [token for token, _ in group] if own else []
            for token in run:
                yield _StandIn(self._shape(token, vocabulary), is_odd(token), token.count("*"))
            if run[1:] and any(len(token) < 3 or is_odd(token) for token in run):
                yield _StandIn(
                    self._shape("".join(run), vocabulary),
                    any(len(token) == 1 or is_odd(token) for token in run),
                    0,
                )

    def _word(self, token: str, vocabulary: Vocabulary, is_repaired: bool) -> _Word:
        lower = token.lower()
        is_suspect = is_repaired or lower in vocabulary.discounts
        may_offend = is_suspect or (len(token) > 2 and vocabulary.zipf(lower) < _FUNCTION_WORD)
        shape = self._shape(token, vocabulary) if may_offend else None
        return _Word(self._identity(token), shape, is_suspect)

    def _identity(self, token: str) -> int:
        return _hash(self._salt, token.lower()) % (1 << _HASH_BITS)

    def _shape(self, token: str, vocabulary: Vocabulary) -> _Shape:
        letters = likeliest_letters(word_of(token).key, vocabulary.alphabet)
        bits = list(map(self._bit, letters))
        pairs = {self._bit(one + other) for one, other in pairwise(letters)}
        return _Shape(bits[0] if bits else 0, sum(set(bits)), sum(pairs), len(letters))


def checked_sender(sender: object) -> str | None:
    """None, NaN and the empty string are nobody. A column with gaps holds its numbers as floats."""
    if isinstance(sender, Real) and not isinstance(sender, Integral):
        number = float(sender)
        sender = None if math.isnan(number) else int(number) if number.is_integer() else number
    if sender is None or (isinstance(sender, str) and not sender):
        return None
    if not isinstance(sender, str | Integral) or len(key := str(sender)) > LONGEST_SENDER:
        raise InputError(
            f"A sender is a string or a whole number, of up to {LONGEST_SENDER} characters."
        )
    return key


def _hash(salt: bytes, text: str) -> int:
    content = text.encode(errors="surrogatepass")
    return int.from_bytes(blake2b(content, digest_size=8, key=salt).digest())


def _bit(salt: bytes, letters: str) -> int:
    return 1 << _hash(salt, letters) % _MASK_BITS


def _keeps_its_order(earlier: Sequence[_Word], identities: Sequence[int]) -> bool:
    """Whether many of its pairs of words are there again, as in a copy with padding."""
    pairs = set(pairwise(word.identity for word in earlier))
    kept = pairs.intersection(pairwise(identities))
    # One respelt word spoils two.
    return len(kept) >= max(_NEAR_COPY * (len(pairs) - 2), 2)


def _tokens(text: str) -> list[str]:
    """Past so many characters a text is never clean anyway."""
    words = (word.written for word in Words(text[:MOST_CHARACTERS]).rows)
    cores = (each if each.isalpha() else each[within_punctuation(each)] or each for each in words)
    return [each[:_LONGEST_TOKEN] for each in cores]


def _is_like(word: _Shape, stand_in: _StandIn, is_strict: bool) -> bool:
    other, is_odd, stars = stand_in
    if not (shared := (word.letters & other.letters).bit_count()):
        return False
    letters = (shared + stars) / word.letters.bit_count()
    pairs = (word.pairs & other.pairs).bit_count() / max(word.pairs.bit_count(), 1)
    if not is_odd:
        is_as_long = math.isclose(word.length, other.length, abs_tol=1)
        return is_as_long and letters >= _AS_ANOTHER_WORD[0] and pairs >= _AS_ANOTHER_WORD[1]
    # A long word holds most of a short one's letters by chance.
    if is_strict and shared < _OWN_LETTERS * other.letters.bit_count():
        return pairs >= _GLUED_ON
    least = _FIRST_LETTER_KEPT if word.first == other.first else _RESPELT
    return letters >= least[0] and (pairs >= least[1] or stars > 0)
