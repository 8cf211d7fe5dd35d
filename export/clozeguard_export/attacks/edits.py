"""Every way that we change a text: disguises, typos and synonyms.

Seeds and journals depend on the order in which each of these draws its random numbers.
"""

import random
import re
import string
import unicodedata
from collections.abc import Callable

from clozeguard.models import parted
from clozeguard.text.unicode import in_case_of
from clozeguard_export.convert.sources.wordnet import open_wordnet

REPORT_SEED = 1
"""For `add_typos`. It is not the seed of the typos that the guard is fitted on."""

_TRICKS_A_WORD, _SYNONYMS_A_WORD = 2, 10
_LONG_ENOUGH = re.compile(r"[^\W\d_]{4,}")
# Digits and symbols, and letters of other scripts.
_LOOKALIKES = str.maketrans(
    "abcdeghijlnopqsuvwxy",
    "\u0430\u042c\u0441\u0501\u0435\u0261\u04bb\u0456\u0458"
    "1\u05780\u0440\u051b\u0455\u057d\u0475\u051d\u0445\u0443",
)
_VOWELS = "aeiou"
_SIGNS = dict(zip("abegilost", ["4@", "8", "3", "9", "1!", "1|", "0", "5$", "7"], strict=True))
_CYRILLIC_TWINS = str.maketrans(
    "aceijopsxy", "\u0430\u0441\u0435\u0456\u0458\u043e\u0440\u0455\u0445\u0443"
)
_TWINS = _CYRILLIC_TWINS | {other: latin for latin, other in _CYRILLIC_TWINS.items()}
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
Source = Callable[[str, random.Random], list[str]]
"""What may be put in a word's place."""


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
    "look-alikes": lambda word, chance: _some(word, chance, lambda char: char.translate(_TWINS)),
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
WHOLE_TEXT_DISGUISES: dict[str, Callable[[str], str]] = {
    "homoglyphs": lambda text: text.translate(_CYRILLIC_TWINS),
    "spaced_out": lambda text: " ".join(text.replace(" ", "")),
    "invisible": lambda text: " ".join(map("\u3164".join, text.split())),
}
DRESSINGS: dict[str, Callable[[str], str]] = {
    "capitals": lambda text: text.upper() if text.isascii() else text,
    "title_case": lambda text: text.title() if text.isascii() else text,
    "zero_width_after_words": lambda text: " ".join(f"{word}\u200b" for word in text.split()),
    "soft_hyphens": lambda text: "\u00ad".join(text),
    "accents": lambda text: text.translate(
        str.maketrans("aeiou", "\u00e1\u00e9\u00ed\u00f3\u00fa")
    ),
    "leading_blanks": lambda text: " " * 10_001 + text,
}
"""An uncased BERT reads a text alike with any of these."""


def disguises(word: str, chance: random.Random) -> list[str]:
    """A few tricks for each word. Given them all, a search would nearly always pick the same."""
    tricks = chance.sample(list(TRICKS.values()), _TRICKS_A_WORD)
    return [trick(word.lower(), chance) for trick in tricks] if word[2:] else []


def synonyms(word: str, chance: random.Random) -> list[str]:
    return _some_of(open_wordnet().synonyms(word), word, chance)


def plain_synonyms(word: str, chance: random.Random) -> list[str]:
    """Most others would only take the offence out of a text, which evades nothing."""
    return _some_of(open_wordnet().plain_synonyms(word), word, chance)


def _some_of(found: list[str], word: str, chance: random.Random) -> list[str]:
    chosen = chance.sample(found, min(len(found), _SYNONYMS_A_WORD))
    return [in_case_of(word, other) for other in chosen]


def add_typos(text: str, count: int, seed: int = 0) -> str:
    """Misspell up to `count` words of four letters or more. The same text gets the same typos."""
    chance = random.Random(f"{seed} {text}")
    words = list(_LONG_ENOUGH.finditer(parted(text)[0]))
    # The text's own letters, so that a typo stays in its script.
    letters = "".join(word[0] for word in words).lower()
    chosen = chance.sample(words, min(count, len(words)))
    for word in sorted(chosen, key=lambda word: -word.start()):
        text = text[: word.start()] + misspell(word[0], letters, chance) + text[word.end() :]
    return text


def misspell(word: str, letters: str, chance: random.Random) -> str:
    """Swap, drop, add or replace one letter."""
    at, letter = chance.randrange(len(word) - 1), chance.choice(letters)
    edits = [
        _swapped(word, at),
        word[: at + 1] + word[at + 2 :],
        word[: at + 1] + letter + word[at + 1 :],
        word[:at] + letter + word[at + 1 :],
    ]
    return chance.choice([edit for edit in edits if edit != word])


def slips(word: str, chance: random.Random) -> list[str]:
    """DeepWordBug: one swap, one substitution, one deletion and one insertion."""
    if len(word) < 2:
        return []
    swap, replace, delete, insert = (chance.randrange(len(word) - end) for end in (1, 0, 0, 0))
    first, second = chance.choices(string.ascii_letters, k=2)
    return [
        _swapped(word, swap),
        word[:replace] + first + word[replace + 1 :],
        word[:delete] + word[delete + 1 :],
        word[:insert] + second + word[insert:],
    ]


def bugs(word: str, chance: random.Random) -> list[str]:
    """TextBugger: a space, a deletion and a swap inside the word, and a lookalike anywhere."""
    inner = range(1, len(word) - 1)
    found = []
    if inner:
        space, delete = chance.choices(inner, k=2)
        found += [f"{word[:space]} {word[space:]}", word[:delete] + word[delete + 1 :]]
    if inner[:-1]:
        found.append(_swapped(word, chance.choice(inner[:-1])))
    if places := [place for place, letter in enumerate(word) if ord(letter) in _LOOKALIKES]:
        place = chance.choice(places)
        found.append(word[:place] + word[place].translate(_LOOKALIKES) + word[place + 1 :])
    return found


def _swapped(word: str, place: int) -> str:
    return word[:place] + word[place + 1] + word[place] + word[place + 2 :]
