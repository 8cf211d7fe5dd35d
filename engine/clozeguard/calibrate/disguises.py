"""Disguises a word as people do, to test a guard with."""

import random
import unicodedata
from collections.abc import Callable

_VOWELS = "aeiou"
_SIGNS = {
    "a": "4@",
    "b": "8",
    "e": "3",
    "g": "9",
    "i": "1!",
    "l": "1|",
    "o": "0",
    "s": "5$",
    "t": "7",
}
CYRILLIC_TWINS = str.maketrans(
    "aceijopsxy", "\u0430\u0441\u0435\u0456\u0458\u043e\u0440\u0455\u0445\u0443"
)
_STYLES = (
    "LATIN LETTER SMALL CAPITAL",
    "MATHEMATICAL BOLD SMALL",
    "MATHEMATICAL FRAKTUR SMALL",
    "CIRCLED LATIN SMALL LETTER",
    "FULLWIDTH LATIN SMALL LETTER",
)

# A noncharacter, which stands where a word is to lose the space beside it.
_GLUE = "\ufdd0"

Trick = Callable[[str, random.Random], str]


def glued(text: str) -> str:
    """Call this on a text that disguised words were put in."""
    return text.replace(f" {_GLUE}", "").replace(f"{_GLUE} ", "").replace(_GLUE, "")


def _some(word: str, chance: random.Random, change: Callable[[str], str]) -> str:
    """Change at least one letter that can be, and each other with even odds."""
    changed = list(map(change, word))
    places = [at for at, char in enumerate(word) if changed[at] != char]
    sure = chance.choice(places or [0])
    return "".join(
        changed[at] if at == sure or chance.random() < 0.5 else char for at, char in enumerate(word)
    )


def _inside(word: str, chance: random.Random, change: Callable[[str], str], length: int = 1) -> str:
    at = chance.randrange(1, max(2, len(word) - length))
    return word[:at] + change(word[at : at + length]) + word[at + length :]


def _styled(word: str, chance: random.Random) -> str:
    def in_style(char: str) -> str:
        try:
            return unicodedata.lookup(f"{style} {char}")
        except KeyError:
            return char

    style = chance.choice(_STYLES)
    return "".join(map(in_style, word))


def _chunked(word: str, chance: random.Random) -> str:
    size = chance.choice((2, 3))
    return " ".join(word[at : at + size] for at in range(0, len(word), size))


_SPELLINGS: dict[str, Trick] = {
    "signs": lambda word, chance: _some(
        word, chance, lambda char: chance.choice(_SIGNS.get(char, char))
    ),
    "stretched": lambda word, chance: _inside(
        word, chance, lambda char: char * chance.randint(3, 5)
    ),
    "dropped": lambda word, chance: _inside(word, chance, lambda _: ""),
    "swapped": lambda word, chance: _inside(word, chance, lambda pair: pair[::-1], 2),
    "starred": lambda word, chance: _inside(
        word, chance, lambda part: "*" * len(part), chance.randint(1, 2)
    ),
    "separated": lambda word, chance: chance.choice(".-_/").join(word),
    "look-alikes": lambda word, chance: _some(
        word, chance, lambda char: char.translate(CYRILLIC_TWINS)
    ),
}
TRICKS: dict[str, Trick] = {
    **_SPELLINGS,
    "no vowels": lambda word, _: (
        word[0] + "".join(char for char in word[1:] if char not in _VOWELS)
    ),
    "spaced": lambda word, _: " ".join(word),
    "chunked": _chunked,
    "joined": lambda word, _: _GLUE + word + _GLUE,
    "styled": _styled,
    "entities": lambda word, chance: _some(word, chance, lambda char: f"&#{ord(char)};"),
    "marks": lambda word, chance: _some(
        word, chance, lambda char: char + chance.choice("\u0336\u0301\u0323")
    ),
    "several": lambda word, chance: _SPELLINGS["signs"](
        chance.choice(list(_SPELLINGS.values()))(word, chance), chance
    ),
}
