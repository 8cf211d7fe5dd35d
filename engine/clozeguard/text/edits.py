"""How words are disguised: what each piece of writing may stand for, and at what cost.

A cost is minus the natural log of a chance. A reading costs the sum of its steps and its words.
"""

from functools import lru_cache
from itertools import groupby, product
from typing import NamedTuple

from clozeguard.text.alphabet import Alphabet
from clozeguard.text.unicode import (
    LOOK_ALIKE,
    SPELLINGS,
    TRANSLITERATED,
    is_flag_letter,
    look_alikes,
    unaccented,
)

ANY_LETTER, ANY_VOWEL, WORD_BREAK = "?", "V", " "
# What a broken encoding leaves of a letter that is not ASCII.
_LOST = "\ufffd"

# Many people type no accents, but who types one mostly means it.
_DROPPED_ACCENT, _WRONG_ACCENT = 1.0, 3.0
_STRETCHED, _DOUBLED, _SWAPPED, _SAME_SOUND = 1.0, 4.0, 5.0, 3.5
_WRONG_VOWEL, _WRONG_LETTER, _EXTRA_LETTER = 6.0, 8.0, 7.0
_SIGN_FOR_LETTER, _EXTRA_SIGN = 4.0, 5.0
_SEPARATOR, _SPACE, _SEPARATOR_AGAIN, _STRAY = 2.5, 4.0, 0.3, 3.0
JOINED = 2.5
UNDOUBLED, _DROPPED_VOWEL, DROPPED_LETTER = 3.5, 4.5, 5.5
# Who leaves out every vowel has made one choice, not one for each.
_ALL_VOWELS_DROPPED, _EACH_OF_ALL_VOWELS = 2.5, 0.6


LONGEST_STEP = max(len(written) for written, _, _ in SPELLINGS)


class Edit(NamedTuple):
    length: int
    """The written characters that it takes."""
    meant: str
    """Letters, nothing, or one of the three marks above."""
    cost: float


class Writing(NamedTuple):
    steps: list[list[Edit]]
    """Those that start at each character."""
    dropped_vowel: float
    surcharge: float
    """On any reading of it."""


def weigh(written: str, alphabet: Alphabet) -> Writing:
    """`written` is in lower case."""
    letters = set(written.replace(" ", "").replace("'", "")[1:])
    has_no_vowels = letters <= alphabet.letters and letters.isdisjoint(alphabet.vowels)
    steps = [_steps(written, at, alphabet) for at in range(len(written))]
    if has_no_vowels and alphabet.vowels and " " not in written:
        return Writing(steps, _EACH_OF_ALL_VOWELS, _ALL_VOWELS_DROPPED)
    return Writing(steps, _DROPPED_VOWEL, 0.0)


def likeliest_letters(written: str, alphabet: Alphabet) -> str:
    """Each character as the letter that it most looks like, with separators left out."""
    if alphabet.letters.issuperset(lower := written.lower()):
        return lower
    return "".join(_likeliest_letter(char, alphabet) for char in lower)


def are_letters(meant: str) -> bool:
    return meant not in ("", "'", ANY_LETTER, ANY_VOWEL, WORD_BREAK)


@lru_cache(maxsize=4096)
def _likeliest_letter(char: str, alphabet: Alphabet) -> str:
    alike = [(cost, meant) for meant, cost in _letters_for(char, alphabet) if are_letters(meant)]
    return min(alike)[1] if alike else ""


@lru_cache(maxsize=4096)
def _is_a_stray_letter(char: str, alphabet: Alphabet) -> bool:
    """Or digit, that is neither this language's own nor looks like one that is."""
    if not char.isalnum() or char.isascii() or unaccented(char) in alphabet.letters:
        return False
    return all(cost > _DROPPED_ACCENT for _, cost in _letters_for(char, alphabet))


def _steps(written: str, at: int, alphabet: Alphabet) -> list[Edit]:
    char, following = written[at], written[at + 1 : at + 2]
    alone = _letters_for(char, alphabet)
    steps = [Edit(1, meant, cost) for meant, cost in alone]
    steps += [
        Edit(len(piece), meant, cost)
        for piece, meant, cost in _spellings(alphabet).get(char, ())
        if len(piece) > 1 and written.startswith(piece, at)
    ]
    if _is_a_stray_letter(char, alphabet):
        cost = _SEPARATOR_AGAIN if char in written[:at] else _STRAY
        steps += [Edit(1, "", cost), Edit(1, WORD_BREAK, cost)]
    elif char.isalnum() or char in alphabet.letters or is_flag_letter(char):
        steps.append(
            Edit(1, "", _EXTRA_LETTER if unaccented(char) in alphabet.letters else _EXTRA_SIGN)
        )
    elif char == "*" and "**" in written[max(0, at - 1) : at + 2]:
        # Who stars out letters counts them.
        steps.append(Edit(1, "", _EXTRA_SIGN))
    elif 0 < at < len(written) - 1:
        # Who parts some letters parts the others too.
        cost = _SEPARATOR_AGAIN if char in written[:at] else _SPACE if char == " " else _SEPARATOR
        steps += [
            Edit(1, "", cost + (char == "*")),
            Edit(1, WORD_BREAK, 0.0 if char == " " else 1.0),
        ]
    elif char != "@":
        steps.append(Edit(1, "", _EXTRA_SIGN if char.isascii() else _STRAY))
    plain = [
        (meant, cost) for meant, cost in alone if are_letters(meant) and cost <= TRANSLITERATED
    ]
    if following == char:
        run = 3 if written[at + 2 : at + 3] == char else 2
        for meant, cost in plain:
            steps.append(Edit(run, meant, cost + (_STRETCHED if run == 3 else _DOUBLED)))
            steps += [Edit(3, 2 * meant, cost + _STRETCHED)] * (run == 3)
    elif plain and (second := likeliest_letters(following, alphabet)):
        steps += [Edit(2, second + meant, cost + _SWAPPED) for meant, cost in plain]
    return steps


@lru_cache(maxsize=4096)
def _letters_for(char: str, alphabet: Alphabet) -> list[tuple[str, float]]:
    spellings = _spellings(alphabet).get(char, ())
    listed = [(meant, cost) for piece, meant, cost in spellings if piece == char]
    bare = unaccented(char)
    others = [each for each in alphabet.accented.get(bare, ()) if each != char]
    if char in alphabet.letters:
        wrong_vowel = [(ANY_VOWEL, _WRONG_VOWEL)] if char in alphabet.vowels else []
        accent = _DROPPED_ACCENT if char == bare else _WRONG_ACCENT
        own = [(char, 0.0), *((each, accent) for each in others)]
        return _cheapest([*own, *listed, *wrong_vowel, (ANY_LETTER, _WRONG_LETTER)])
    if char == " ":
        return []
    if char == _LOST and (lost := sorted(each for each in alphabet.letters if not each.isascii())):
        return [(each, _DROPPED_ACCENT) for each in lost]
    if char in "'\u2019":
        return [("'", 0.0), (ANY_LETTER, _SIGN_FOR_LETTER + 1)]
    alike = [
        (meant, cost + more)
        for latin, cost in look_alikes(char).items()
        for meant, more in _in_alphabet(latin, alphabet)
    ]
    own = [(each, LOOK_ALIKE + _DROPPED_ACCENT * (each != bare)) for each in others]
    return _cheapest([*listed, *alike, *own, (ANY_LETTER, _SIGN_FOR_LETTER)])


@lru_cache(maxsize=64)
def _spellings(alphabet: Alphabet) -> dict[str, list[tuple[str, str, float]]]:
    """By its first character: each piece of writing, the letters that it may be, and the cost."""
    entries = [
        (piece, meant, cost + more)
        for piece, latin, cost in SPELLINGS
        if alphabet.script == "LATIN" or not (piece.isascii() and piece.isalpha())
        for meant, more in _in_alphabet(latin, alphabet)
    ]
    sounds = {} if alphabet.script == "LATIN" else alphabet.transliterated
    entries += [
        (written, meant, cost)
        for piece, latin, cost in (*SPELLINGS, *((each, each, _SAME_SOUND) for each in sounds))
        for written, meant in product(sounds.get(piece, ()), sounds.get(latin, ()))
        if written != meant
    ]
    entries += [
        (piece, meant, cost)
        for piece in alphabet.stand_ins
        for meant, cost in _in_alphabet(piece, alphabet)
        if meant != piece
    ]
    return {first: list(own) for first, own in groupby(sorted(entries), lambda each: each[0][0])}


def _in_alphabet(latin: str, alphabet: Alphabet) -> list[tuple[str, float]]:
    """The letters that these ASCII ones are, or are put for."""
    others = alphabet.stand_ins.get(latin, {}).items()
    if latin == ANY_LETTER or alphabet.spells(latin):
        return [(latin, 0.0), *((each, max(cost, _DROPPED_ACCENT)) for each, cost in others)]
    return list(others)


def _cheapest(choices: list[tuple[str, float]]) -> list[tuple[str, float]]:
    return list(dict(sorted(choices, key=lambda each: -each[1])).items())
