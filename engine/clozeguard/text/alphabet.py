"""A language's letters, as its own words show them, and what looks like each."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from anyascii import anyascii

from clozeguard.text.unicode import STRAY, digits_like, look_alikes, script_of, unaccented

# A letter is the language's own if it is this share of the letters in its words.
_OWN_LETTER = 1 / 10_000
# Where fewer words than this have a vowel, writers leave vowels out as a matter of course.
_WITH_A_VOWEL = 0.9


_SOUND_ALIKE, _HALF_VOWELS = str.maketrans("cqgxzdbvm", "kkkkstpfn"), "yhwj"
_REPEATED, _STRETCHED = re.compile(r"(.)(?=\1)"), re.compile(r"(.)(?=\1\1)")


class Alphabet:
    def __init__(self, words: Sequence[str]) -> None:
        """`words` are its commonest, in lower case."""
        counts = Counter("".join(words).replace("'", ""))
        least = _OWN_LETTER * counts.total()
        self.letters = frozenset(letter for letter, count in counts.items() if count >= least)
        self.script = script_of(max(counts, key=counts.__getitem__, default="a"))
        if self.script == "LATIN":
            # Names and loans bring them into every such language.
            self.letters |= frozenset("abcdefghijklmnopqrstuvwxyz")
        self._characters = self.letters | {"'"}
        vowels = {each for each in self.letters if anyascii(each).endswith(tuple("aeiou"))}
        has_one = [not vowels.isdisjoint(word) for word in words if word[2:]]
        self.vowels = frozenset(vowels if sum(has_one) >= _WITH_A_VOWEL * len(has_one) else ())
        self.accented: dict[str, list[str]] = defaultdict(list)
        """By each bare letter, those that are made of it, and itself."""
        self.stand_ins: dict[str, dict[str, float]] = defaultdict(dict)
        """By ASCII writing, the cost of each other letter that it may be put for."""
        self.transliterated: dict[str, list[str]] = defaultdict(list)
        """By ASCII writing, the letters that sound so."""
        for letter in sorted(self.letters):
            self.transliterated[anyascii(letter)].append(letter)
            self.accented[unaccented(letter)].append(letter)
            for written, cost in (look_alikes(letter) | digits_like(letter)).items():
                self.stand_ins[written][letter] = cost

        sounds = {each: anyascii(each)[:1].translate(_SOUND_ALIKE) for each in self.letters}
        silent = dict.fromkeys([*self.vowels, *_HALF_VOWELS, "'"], "")
        self._skeletons = str.maketrans(sounds | silent)

    def skeleton(self, words: str) -> str:
        """Of each word: its consonants, with those that sound alike as one."""
        sounds = words.replace("ph", "f").replace("sch", "s")
        return _REPEATED.sub("", sounds.translate(self._skeletons))

    def squeezed(self, word: str) -> str:
        """With no letter more than twice in a row."""
        return _STRETCHED.sub("", word)

    def letters_in(self, written: str) -> str:
        return "".join(filter(self.letters.__contains__, written))

    def has_a_stray(self, written: str) -> bool:
        """A character that its writers do not use, and that a classifier may lose a word to."""
        return not (written.isascii() or self.letters.issuperset(STRAY.findall(written.lower())))

    def spells(self, word: str) -> bool:
        return self._characters.issuperset(word)
