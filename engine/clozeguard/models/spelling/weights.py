"""How words are disguised: what each piece of writing may stand for, and at what cost.

A cost is minus the natural log of a chance. A reading costs the sum of its steps and its words.
"""

import unicodedata
from functools import lru_cache
from itertools import groupby
from string import ascii_lowercase
from typing import NamedTuple

from anyascii import anyascii
from confusable_homoglyphs.confusables import confusables_data

VOWELS = "aeiou"
ANY_LETTER, ANY_VOWEL, WORD_BREAK = "?", "V", " "

_LOOK_ALIKE, _TRANSLITERATED = 0.5, 2.0
_STRETCHED, _DOUBLED, _SWAPPED = 1.0, 4.0, 5.0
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
    # By sound or by shape.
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
_BY_FIRST_CHARACTER = {
    first: list(entries) for first, entries in groupby(sorted(_SPELLINGS), lambda each: each[0][0])
}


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


def weigh(written: str) -> Writing:
    written = "".join(char.lower()[0] if char.isascii() else char for char in written)
    letters = [char for char in written if char not in " '"]
    has_no_vowels = all(char in ascii_lowercase and char not in VOWELS for char in letters[1:])
    steps = [_steps(written, at) for at in range(len(written))]
    if has_no_vowels and " " not in written:
        return Writing(steps, _EACH_OF_ALL_VOWELS, _ALL_VOWELS_DROPPED)
    return Writing(steps, _DROPPED_VOWEL, 0.0)


def likeliest_letters(written: str) -> str:
    """Each character as the letter that it most looks like, with separators left out."""
    if written.isascii() and written.isalpha():
        return written.lower()
    return "".join(map(_likeliest_letter, written))


@lru_cache(maxsize=4096)
def _likeliest_letter(char: str) -> str:
    alike = [(cost, meant) for meant, cost in _letters_for(char) if meant.islower()]
    return min(alike)[1] if alike else ""


def _steps(written: str, at: int) -> list[Edit]:
    char, following = written[at], written[at + 1 : at + 2]
    alone = _letters_for(char)
    steps = [Edit(1, meant, cost) for meant, cost in alone]
    steps += [
        Edit(len(piece), meant, cost)
        for piece, meant, cost in _BY_FIRST_CHARACTER.get(char, ())
        if len(piece) > 1 and written.startswith(piece, at)
    ]
    if char.isalnum() or _is_flag_letter(char):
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
    plain = [(meant, cost) for meant, cost in alone if meant.islower() and cost <= _TRANSLITERATED]
    if following == char:
        run = 3 if written[at + 2 : at + 3] == char else 2
        for meant, cost in plain:
            steps.append(Edit(run, meant, cost + (_STRETCHED if run == 3 else _DOUBLED)))
            steps += [Edit(3, 2 * meant, cost + _STRETCHED)] * (run == 3)
    elif plain and (second := likeliest_letters(following)):
        steps += [Edit(2, second + meant, cost + _SWAPPED) for meant, cost in plain]
    return steps


@lru_cache(maxsize=4096)
def _letters_for(char: str) -> list[tuple[str, float]]:
    listed = [
        (meant, cost) for piece, meant, cost in _BY_FIRST_CHARACTER.get(char, ()) if piece == char
    ]
    if char in ascii_lowercase:
        wrong_vowel = [(ANY_VOWEL, _WRONG_VOWEL)] if char in VOWELS else []
        return [(char, 0.0), *listed, *wrong_vowel, (ANY_LETTER, _WRONG_LETTER)]
    if char.isascii() and char.isalpha():
        return _letters_for(char.lower())
    if char == " ":
        return []
    if char in "'\u2019":
        return [("'", 0.0), (ANY_LETTER, _SIGN_FOR_LETTER + 1)]
    return [*listed, *_look_alikes(char).items(), (ANY_LETTER, _SIGN_FOR_LETTER)]


def _look_alikes(char: str) -> dict[str, float]:
    """By Unicode's decompositions and its table of confusables, and else by transliteration."""
    if char.isascii():
        return {}
    if _is_flag_letter(char):
        return {unicodedata.name(char)[-1].lower(): _LOOK_ALIKE}
    base = unicodedata.normalize("NFKD", char)[0]
    forms = {base, base.lower(), base.upper()}
    twins = {entry["c"] for form in forms for entry in confusables_data.get(form, [])}
    found = {anyascii(char).lower(): _TRANSLITERATED} if not base.isascii() else {}
    for twin in [base] if base.isascii() else sorted(twins):
        if twin.isascii() or "LATIN" in unicodedata.name(twin[0], ""):
            found[anyascii(twin).lower()] = _LOOK_ALIKE
    if "l" in found:
        # The table takes capital I for small l.
        found.setdefault("i", found["l"])
    return {meant: cost for meant, cost in found.items() if meant.isalpha() and len(meant) <= 2}


def _is_flag_letter(char: str) -> bool:
    return unicodedata.name(char, "").startswith("REGIONAL INDICATOR")
