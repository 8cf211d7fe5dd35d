"""What a screen shows, or hides, before any word is guessed at."""

import html
import unicodedata
from functools import lru_cache

import regex
from anyascii import anyascii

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


def as_shown(word: str) -> str:
    """With entities decoded, styled letters made plain, and invisibles and stray marks gone."""
    if "&" in word:
        word = _ENTITY.sub(_decoded, word)
    if word.isascii() and word.isprintable():
        return word
    plain = unicodedata.normalize("NFC", "".join(map(_unstyled, word)))
    return str(_NOISE.sub("", plain))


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
