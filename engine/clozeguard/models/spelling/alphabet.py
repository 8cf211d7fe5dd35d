"""A language's letters, as its own words show them, and what looks like each."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache

import regex
from anyascii import anyascii
from confusable_homoglyphs.confusables import confusables_data

LOOK_ALIKE, TRANSLITERATED = 0.5, 2.0
"""Costs: minus the natural log of a chance."""

# A letter is the language's own if it is this share of the letters in its words.
_OWN_LETTER = 1 / 10_000
# Where fewer words than this have a vowel, writers leave vowels out as a matter of course.
_WITH_A_VOWEL = 0.9
_LETTERS = regex.compile(r"[\p{L}\p{M}]+")
_CASED = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}]{4,}")
_ACCENTS = regex.compile(r"[\u0300-\u036f]")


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
            for written, cost in (look_alikes(letter) | _digits_like(letter)).items():
                self.stand_ins[written][letter] = cost

    def spells(self, word: str) -> bool:
        return self._characters.issuperset(word)


def is_letters(written: str) -> bool:
    """Unlike `str.isalpha`, with the marks that Indic scripts write their vowels with."""
    return written.isalpha() or bool(_LETTERS.fullmatch(written))


def unaccented(word: str) -> str:
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", word)))


def scripts_of(written: str) -> set[str]:
    return {script_of(char) for char in set(written) if char.isalpha()}


def mixes_scripts(written: str) -> bool:
    """Within a run of letters of scripts that have capitals. Nobody does that by accident."""
    return not written.isascii() and any(
        len(scripts_of(run)) > 1 for run in _CASED.findall(written)
    )


@lru_cache(maxsize=4096)
def script_of(letter: str) -> str:
    """As its Unicode name begins. That of a styled letter is the plain one's."""
    return unicodedata.name(unicodedata.normalize("NFKC", letter)[0], "").partition(" ")[0]


@lru_cache(maxsize=4096)
def look_alikes(char: str) -> dict[str, float]:
    """In ASCII: by Unicode's decompositions and confusables, and else by transliteration."""
    if char.isascii():
        return {}
    if is_flag_letter(char):
        return {unicodedata.name(char)[-1].lower(): LOOK_ALIKE}
    base = unicodedata.normalize("NFKD", char)[0]
    found = {anyascii(char).lower(): TRANSLITERATED} if not base.isascii() else {}
    for twin in [base] if base.isascii() else _twins(base):
        if twin.isascii() or "LATIN" in unicodedata.name(twin[0], ""):
            found[anyascii(twin).lower()] = LOOK_ALIKE
    if "l" in found:
        # The table takes capital I for small l.
        found.setdefault("i", found["l"])
    return {meant: cost for meant, cost in found.items() if meant.isalpha() and len(meant) <= 2}


def is_flag_letter(char: str) -> bool:
    return unicodedata.name(char, "").startswith("REGIONAL INDICATOR")


def _digits_like(letter: str) -> dict[str, float]:
    twins = [] if letter.isascii() else _twins(letter)
    return {twin: LOOK_ALIKE for twin in twins if twin.isascii() and twin.isdigit()}


def _twins(char: str) -> list[str]:
    forms = {char, char.lower(), char.upper()}
    return sorted({twin for form in forms for twin in confusables(form)})


def confusables(char: str) -> list[str]:
    """The table wraps each right-to-left character in marks of direction."""
    entries = confusables_data.get(char) or confusables_data.get(f"\u200e{char}\u200e", [])
    return [entry["c"].strip("\u200e") for entry in entries]
