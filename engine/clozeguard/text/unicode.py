"""All that we know of characters: which hide, which look alike, and which stand for letters."""

import html
import re
import unicodedata
from functools import lru_cache

import regex
from anyascii import anyascii
from bidi import get_display
from confusable_homoglyphs.confusables import confusables_data

# Named entities for punctuation, such as &amp;, are everywhere in ordinary posts and hide nothing.
_ENTITY = regex.compile(r"&(?:amp;)*(#[0-9]{1,7};?|#[xX][0-9a-fA-F]{1,6};?|[a-zA-Z0-9]{2,32};)")
_STYLED_NAME = regex.compile(
    r"LATIN (?:LETTER SMALL CAPITAL|SMALL CAPITAL LETTER) ([A-Z])"
    r"|(?:NEGATIVE )?(?:CIRCLED|SQUARED|PARENTHESIZED) LATIN \w+ LETTER ([A-Z])"
)
# Arabic and Indic scripts, and emoji, have proper uses for joiners and marks of direction.
_UNSEEN = r"[\p{Default_Ignorable_Code_Point}\p{Cc}--\s]"
_WITHOUT_JOINERS = r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}]"
_NOISE = regex.compile(
    rf"(?<=[\p{{Latin}}\p{{Cyrillic}}\p{{Greek}}!-~])[{_UNSEEN}\p{{Mn}}\p{{Me}}]++"
    rf"|(?<!{_UNSEEN}){_UNSEEN}++(?=[\p{{Latin}}\p{{Cyrillic}}\p{{Greek}}])"
    rf"|(?<={_WITHOUT_JOINERS}){_UNSEEN}++"
    rf"|(?<=[\p{{L}}\p{{Mn}}\p{{Mc}}])[{_UNSEEN}--[\u200c-\u200f]]++(?=[\p{{L}}\p{{M}}])"
    # The strokes that only stretch a word, such as Arabic's tatweel.
    r"|[\u0640\u07fa\u180a]++",
    regex.VERSION1,
)
# Radicals, halfwidth kana, letters in circles and squares, and mathematical Greek.
_STYLED_ELSEWHERE = regex.compile(r"[\p{So}\p{dt=narrow}\p{dt=font}\p{Han}]")
_FIRST_TAG, _FIRST_SELECTOR, _FIRST_LATER_SELECTOR = 0xE0000, 0xFE00, 0xE0100
# A black flag and up to six tags are a region's flag. One selector picks a glyph.
_HIDDEN = regex.compile(
    r"\U0001F3F4[\U000E0061-\U000E007A]{3,6}\U000E007F(*SKIP)(*FAIL)"
    r"|[\U000E0020-\U000E007E\uFE00-\uFE0F\U000E0100-\U000E01EF]+"
)
_LETTER, _WORDLIKE = regex.compile(r"\p{L}"), regex.compile(r"\p{L}{3}")

LOOK_ALIKE, TRANSLITERATED = 0.5, 2.0
"""Costs: minus the natural log of a chance."""
_LETTERS = regex.compile(r"[\p{L}\p{M}]+")
_CASED = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}]{4,}")
_ACCENTS = regex.compile(r"[\u0300-\u036f]")
# Of each end of a text.
_CHARACTERS_READ = 2000
_NOT_A_LETTER = re.compile("[^a-z0-9]+")
# A picture is no letter, though each has a long name.
_NOT_READ = regex.compile(
    r"[[^\p{L}\p{N}\p{Sc}\p{Alphabetic}\p{Regional_Indicator}@!|+]\p{Default_Ignorable_Code_Point}]+"
    r"|[!|+]++(?![\p{L}\d])",
    regex.V1,
)
_EMOJI_NAME = re.compile(r":(?:regional_indicator_)?(\w)\w*:")
# 1 stands for both i and l, so those are one letter here.
_LEET = str.maketrans("0134578@$!|+l", "oieastbasiiti")
# It has an i with a dot and one without, and each keeps that as a capital.
_TURKISH = "tr"
_OVERRIDE = regex.compile(r"[\u202b\u202e\u2067]")
# By their Unicode names.
_EMOJI_SHAPES = {
    "DOLLAR SIGN": "$",
    "EXCLAMATION MARK": "!",
    "CIRCLE": "o",
    "CROSS MARK": "x",
    "PLUS SIGN": "t",
    "LATIN CROSS": "t",
    "COPYRIGHT SIGN": "c",
    "REGISTERED SIGN": "r",
    "ALTERNATION MARK": "m",
    "SLEEPING SYMBOL": "z",
}
SURROGATE = re.compile("[\ud800-\udfff]")
# U+2800 is the blank Braille cell.
_VISIBLE = regex.compile(r"[^\s\p{Cc}\p{Default_Ignorable_Code_Point}\u2800]")
_INVISIBLE = regex.compile(_UNSEEN, regex.V1)
_DELIBERATE = regex.compile(
    # Something invisible inside it, or a letter that no language writes among Latin ones.
    r"\p{L}\p{Default_Ignorable_Code_Point}++\p{L}|[\p{Alphabetic}--[\x00-\u017f]]"
    # Spaced letters. Shorter runs are common, as in "U.S.A." and "plan B I think".
    r"|(?<![^\W_])\p{L}([._* -])\p{L}(?:\1\p{L}){2,}(?![^\W_])",
    regex.V1,
)
_STRAIGHT_APOSTROPHES = str.maketrans("\u2018\u2019", "''")

# Punctuation round a word is no part of it, unless it may be a letter.
_EDGE = r"\p{P}\p{S}\p{Inherited}\p{Cf}\p{Cc}"
_LETTER_LIKE = r"@$*\u2202\u20ae\u20b3\u20b4\u20ac\u00a3\u00a2\u00a5\u00a7\U0001F1E6-\U0001F1FF"
_BEFORE_CORE = regex.compile(
    rf"(?:\*++(?=[^*]++\*++\W*+$)|[[{_EDGE}]--[{_LETTER_LIKE}!|+\\/]])*", regex.V1
)
_AFTER_CORE = regex.compile(rf"(?r)[[{_EDGE}]--[{_LETTER_LIKE}|+]]*$", regex.V1)
# Any sign but those that ordinary writing puts against a word.
STRAY = regex.compile(r"[^\x00-\x7f\u2010-\u201f\u2026\u00a1\u00ab\u00bb\u00bf\u060c\u061f\u0964]")
_PICTURE = regex.compile(r"\p{Emoji}(?<![\x00-\x7f])")
COLOUR_CODE = r"\x03\d{1,2}(?:,\d{1,2})?"
"""IRC's."""
_CONTINUES = r"[\x80-\xbf\u0152-\u0192\u02c6\u02dc\u2013-\u203a\u20ac\u2122]"
_LOWERED_LEAD = r"\xe3(?=[\xa1-\xaa\xb1-\xba])"
GARBLED = (
    rf"(?:[\xc2-\xc5\xce-\xd1\xd7-\xd9]|[\xe0\xe2\xf0]{_CONTINUES}|{_LOWERED_LEAD}){_CONTINUES}+"
)
"""What UTF-8 looks like when it is read a byte at a time."""
_GARBLED = re.compile(GARBLED)
_OPENING = regex.compile(r"[\p{P}--[@*!]]*", regex.V1)
_CLOSING = regex.compile(r"(?r)[\p{P}--[@*]]*", regex.V1)


def _table(cost: float, entries: str) -> list[tuple[str, str, float]]:
    pairs = (entry.rsplit("=", 1) for entry in entries.split())
    return [(written, meant, cost) for written, each in pairs for meant in each.split(",")]


SPELLINGS = [
    *_table(1.0, r"0=o 1=i 3=e 4=a 5=s 7=t @=a $=s !=i *=? €=e ¢=c ¡=i"),
    *_table(2.0, r"1=l 2=z 6=g,b 8=b,ate 9=g |=i,l +=t (=c <=c £=e,l ¥=y §=s !=l µ=u ß=b"),
    *_table(2.0, r"|<=k |-|=h \/=v /\=a /\/\=m |\/|=m |\|=n \/\/=w |_|=u |_=l ()=o |3=b ><=x |)=d"),
    *_table(3.0, r"2=to 4=for 8=eat,at,a 7=l #=?,h _=? -=? %=? ?=? vv=w rn=m ph=f"),
    # By sound or by shape. Other scripts have those of their transliteration.
    *_table(5.5, "p=b b=p t=d d=t k=g g=k f=v v=f e=i i=e a=o k=kh kh=k,g sh=zh zh=sh"),
    *_table(3.5, "k=c,ck c=k,ck kk=ck cc=ck q=g,ck,k z=s y=i i=y oo=u ee=i,ea,y v=u l=i"),
    *_table(4.5, "x=cks,ks,ck,? u=oo,ou,o i=l,ee,ie s=z,c f=ph a=er ah=er uh=er d=th w=u,r j=g"),
    *_table(4.5, "ew=u,oo ooo=u ia=i ya=i eo=i m=n n=m b=g ck=k,c qu=k,c o=u,a e=a"),
    *_table(4.0, "sse=ce ssi=ci ce=se,sse ci=si,ssi ss=\u00e7 x=ch b=v v=b"),
    *_table(4.0, "sch=s,sh sh=s yoo=u yu=u dj=di,j j=di ph=ff mm=mb ks=x zz=ss,s kw=qu sz=ss"),
    # Letters of other alphabets that "fancy text" makers take for Latin ones.
    *_table(
        1.0, "\u2202=d \u03c3=o \u0442=t \u043c=m \u0432=b \u043d=h \u03b7=n \u044f=r \u03c9=w"
    ),
    *_table(1.0, "\u20ae=t \u20b4=s \u20b3=a"),
]
"""Each piece of writing, what it may stand for, and the cost. `?` is any letter."""


def is_blank(text: str) -> bool:
    return not _VISIBLE.search(text)


def is_invisible(char: str) -> bool:
    return bool(_INVISIBLE.match(char))


def with_straight_apostrophes(word: str) -> str:
    return word if word.isascii() else word.translate(_STRAIGHT_APOSTROPHES)


def core_of(word: str) -> slice:
    """Without the punctuation, emoji and emphasis round it."""
    start = _BEFORE_CORE.match(word).end() if len(word) > 1 else 0
    if len(core := word[start:]) > 1:
        core = core[: _AFTER_CORE.search(core).start()]
        core = core.rstrip("*") if "*" in word[:start] else core
    return slice(start, start + len(core))


def within_punctuation(written: str) -> slice:
    """It keeps the emoji, which `core_of` does not. Stored lessons rest on that."""
    start = _OPENING.match(written).end()
    return slice(start, _CLOSING.match(written, start).start())


def as_shown(word: str) -> str:
    """With entities decoded, styled letters made plain, and invisibles and stray marks gone."""
    if "&" in word:
        word = _ENTITY.sub(_decoded, word)
    if word.isascii() and word.isprintable():
        return word
    plain = unicodedata.normalize("NFC", "".join(map(_unstyled, word)))
    return str(_NOISE.sub("", plain))


def detached(before: str, after: str) -> tuple[str, str]:
    """What is on each side of a word. One stray sign can make all of it unknown to a tokenizer.

    An emoji may change what a text means, so that stays.
    """
    return (
        f"{before} " if _PICTURE.search(before) else STRAY.sub("", before),
        f" {after}" if _PICTURE.search(after) else STRAY.sub("", after),
    )


def only_parts_an_emoji(written: str, meant: str) -> bool:
    shown = as_shown(written)
    is_one_word = sum(map(bool, map(_LETTER.search, meant.split()))) == 1
    return (
        is_one_word
        and bool(_PICTURE.search(shown))
        and shown.lower() == meant.lower().replace(" ", "")
    )


def with_encoding_mended(word: str) -> str:
    if word.isascii() or not _GARBLED.search(word):
        return word
    # Here, since it takes a tenth of a second to import.
    from ftfy import fix_encoding

    # Traffic is often put in lower case after it was garbled.
    raised = re.sub(_LOWERED_LEAD, "\xc3", word)
    return word if (mended := fix_encoding(raised)) == raised else mended


def is_deliberate(written: str) -> bool:
    """Whether a word holds what nobody types by accident."""
    return bool(_DELIBERATE.search(written))


def has_hidden_text(text: str) -> bool:
    """Or text that is shown in another order than it is written."""
    return not text.isascii() and bool(_OVERRIDE.search(text) or hidden_text(text))


def hidden_text(text: str) -> str:
    """What is spelt in tag characters, or a byte at a time in variation selectors."""
    content = bytes(_hidden_byte(ord(char)) for run in _HIDDEN.findall(text) for char in run)
    hidden = " ".join(regex.sub(r"\p{Cc}", " ", content.decode(errors="ignore")).split())
    return hidden if _WORDLIKE.search(hidden) else ""


def _decoded(entity: regex.Match[str]) -> str:
    shown = html.unescape(f"&{entity[1]}")
    is_in_word = (
        entity.string[max(entity.start() - 1, 0) : entity.start()].isalpha()
        and entity.end() < entity.endpos
    )
    return shown if entity[1][0] == "#" or shown.isalpha() or is_in_word else str(entity[0])


@lru_cache(maxsize=4096)
def _unstyled(char: str) -> str:
    if named := _STYLED_NAME.fullmatch(unicodedata.name(char, "")):
        return str(named[1] or named[2]).lower()
    plain = unicodedata.normalize("NFKC", char)
    # Python's own tables lag some years behind Unicode.
    if unicodedata.category(char) == "Cn" and len(newer := anyascii(char)) == 1 and newer.isalnum():
        return char if _LETTER.match(char) else newer
    # Not superscript digits and the like, which mean something else than plain ones.
    is_styled = plain.isascii() or _STYLED_ELSEWHERE.match(char)
    return plain if is_styled and unicodedata.category(char) != "No" and len(plain) == 1 else char


def _hidden_byte(point: int) -> int:
    if point >= _FIRST_LATER_SELECTOR:
        return point - _FIRST_LATER_SELECTOR + 16
    return point - (_FIRST_TAG if point >= _FIRST_TAG else _FIRST_SELECTOR)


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


def digits_like(letter: str) -> dict[str, float]:
    twins = [] if letter.isascii() else _twins(letter)
    return {twin: LOOK_ALIKE for twin in twins if twin.isascii() and twin.isdigit()}


def _twins(char: str) -> list[str]:
    forms = {char, char.lower(), char.upper()}
    return sorted({twin for form in forms for twin in _confusables(form)})


def _confusables(char: str) -> list[str]:
    """The table wraps each right-to-left character in marks of direction."""
    entries = confusables_data.get(char) or confusables_data.get(f"\u200e{char}\u200e", [])
    return [entry["c"].strip("\u200e") for entry in entries]


def letters_of(text: str) -> str:
    """So that case, spacing, look-alikes and invisible characters make no text new.

    Stored lessons hold digests of these, so they must never change.
    """
    text = _NOT_READ.sub("", text if text.isascii() else unicodedata.normalize("NFC", text))
    if len(text) > 2 * _CHARACTERS_READ:
        text = text[:_CHARACTERS_READ] + text[-_CHARACTERS_READ:]
    plain = text if text.isascii() else _EMOJI_NAME.sub(r"\1", anyascii(text))
    return _NOT_A_LETTER.sub("", plain.lower().translate(_LEET))[: 2 * _CHARACTERS_READ]


def in_case_of(model: str, words: str, language: str | None = None) -> str:
    letters = "".join(filter(str.isalpha, model))
    capitals = words.replace("i", "\u0130") if language == _TURKISH else words
    if len(letters) > 1 and letters.isupper():
        return capitals.upper()
    return capitals[:1].upper() + words[1:] if model[:1].isupper() and letters else words


def in_lower_case(text: str, language: str) -> str:
    """With as many characters as it had."""
    text = text.replace("I", "\u0131") if language == _TURKISH else text
    return text.lower() if text.isascii() else "".join(char.lower()[0] for char in text)


def as_displayed(text: str) -> str | None:
    """With its right-to-left overrides applied, if it has any."""
    if not _OVERRIDE.search(text):
        return None
    return " ".join(as_shown(word) for word in str(get_display(text, base_dir="L")).split())


@lru_cache(maxsize=4096)
def shape_of(emoji: str) -> str:
    name = unicodedata.name(emoji, "")
    return next((shape for part, shape in _EMOJI_SHAPES.items() if part in name), emoji)
