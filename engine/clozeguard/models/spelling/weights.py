"""How words are disguised: what each piece of writing may stand for, and at what cost.

A cost is minus the natural log of a chance. A reading costs the sum of its steps and its words.
"""

from functools import lru_cache
from itertools import groupby, product
from typing import NamedTuple

from clozeguard.models.spelling.alphabet import (
    LOOK_ALIKE,
    TRANSLITERATED,
    Alphabet,
    is_flag_letter,
    look_alikes,
    unaccented,
)

ANY_LETTER, ANY_VOWEL, WORD_BREAK = "?", "V", " "

# Many people type no accents, but who types one mostly means it.
_DROPPED_ACCENT, _WRONG_ACCENT = 1.0, 3.0
_STRETCHED, _DOUBLED, _SWAPPED, _SAME_SOUND = 1.0, 4.0, 5.0, 3.5
_WRONG_VOWEL, _WRONG_LETTER, _EXTRA_LETTER = 6.0, 8.0, 7.0
_SIGN_FOR_LETTER, _EXTRA_SIGN = 4.0, 5.0
_SEPARATOR, _SPACE, _SEPARATOR_AGAIN = 2.5, 4.0, 0.3
JOINED = 2.5
UNDOUBLED, _DROPPED_VOWEL, DROPPED_LETTER = 3.5, 4.5, 5.5
# Who leaves out every vowel has made one choice, not one for each.
_ALL_VOWELS_DROPPED, _EACH_OF_ALL_VOWELS = 2.5, 0.6


def _table(cost: float, entries: str) -> list[tuple[str, str, float]]:
    pairs = (entry.rsplit("=", 1) for entry in entries.split())
    return [(written, meant, cost) for written, each in pairs for meant in each.split(",")]


_SPELLINGS = [
    *_table(1.0, r"0=o 1=i 3=e 4=a 5=s 7=t @=a $=s !=i *=? €=e ¢=c ¡=i"),
    *_table(2.0, r"1=l 2=z 6=g,b 8=b,ate 9=g |=i,l +=t (=c <=c £=e,l ¥=y §=s !=l µ=u ß=b"),
    *_table(2.0, r"|<=k |-|=h \/=v /\=a /\/\=m |\/|=m |\|=n \/\/=w |_|=u |_=l ()=o |3=b ><=x |)=d"),
    *_table(3.0, r"2=to 4=for 8=eat,at,a 7=l #=?,h _=? -=? %=? ?=? vv=w rn=m ph=f"),
    # By sound or by shape. Other scripts have those of their transliteration.
    *_table(5.5, "p=b b=p t=d d=t k=g g=k f=v v=f e=i i=e a=o k=kh kh=k,g sh=zh zh=sh"),
    *_table(3.5, "k=c,ck c=k,ck kk=ck cc=ck q=g,ck,k z=s y=i i=y oo=u ee=i,ea,y v=u l=i"),
    *_table(4.5, "x=cks,ks,ck,? u=oo,ou,o i=l,ee,ie s=z,c f=ph a=er ah=er uh=er d=th w=u,r j=g"),
    *_table(4.5, "ew=u,oo ooo=u ia=i ya=i eo=i m=n n=m b=g ck=k,c qu=k,c o=u,a e=a"),
    *_table(4.0, "sch=s,sh sh=s yoo=u yu=u dj=di,j j=di ph=ff mm=mb ks=x zz=ss,s kw=qu sz=ss"),
    # Letters of other alphabets that "fancy text" makers take for Latin ones.
    *_table(
        1.0, "\u2202=d \u03c3=o \u0442=t \u043c=m \u0432=b \u043d=h \u03b7=n \u044f=r \u03c9=w"
    ),
    *_table(1.0, "\u20ae=t \u20b4=s \u20b3=a"),
]
LONGEST_STEP = max(len(written) for written, _, _ in _SPELLINGS)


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
    written = "".join(_in_lower_case(char, alphabet) for char in written)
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
    return "".join(_likeliest_letter(char, alphabet) for char in written)


def are_letters(meant: str) -> bool:
    return meant not in ("", "'", ANY_LETTER, ANY_VOWEL, WORD_BREAK)


@lru_cache(maxsize=4096)
def _likeliest_letter(char: str, alphabet: Alphabet) -> str:
    alike = [(cost, meant) for meant, cost in _letters_for(char, alphabet) if are_letters(meant)]
    return min(alike)[1] if alike else ""


def _steps(written: str, at: int, alphabet: Alphabet) -> list[Edit]:
    char, following = written[at], written[at + 1 : at + 2]
    alone = _letters_for(char, alphabet)
    steps = [Edit(1, meant, cost) for meant, cost in alone]
    steps += [
        Edit(len(piece), meant, cost)
        for piece, meant, cost in _spellings(alphabet).get(char, ())
        if len(piece) > 1 and written.startswith(piece, at)
    ]
    if char.isalnum() or char in alphabet.letters or is_flag_letter(char):
        steps.append(Edit(1, "", _EXTRA_SIGN if char.isdigit() else _EXTRA_LETTER))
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
        steps.append(Edit(1, "", _EXTRA_SIGN))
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
    if (lower := _in_lower_case(char, alphabet)) != char:
        return _letters_for(lower, alphabet)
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
        for piece, latin, cost in _SPELLINGS
        if alphabet.script == "LATIN" or not (piece.isascii() and piece.isalpha())
        for meant, more in _in_alphabet(latin, alphabet)
    ]
    sounds = {} if alphabet.script == "LATIN" else alphabet.transliterated
    entries += [
        (written, meant, cost)
        for piece, latin, cost in (*_SPELLINGS, *((each, each, _SAME_SOUND) for each in sounds))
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


def _in_lower_case(char: str, alphabet: Alphabet) -> str:
    """The capitals of other alphabets have look-alikes of their own."""
    lower = char.lower()[0]
    return lower if char.isascii() or lower in alphabet.letters else char
