"""Cuts a text into the words that a screen would show, with markup rendered and lines joined."""

import html
import unicodedata
from functools import lru_cache
from typing import NamedTuple

import regex
from bidi import get_display

from clozeguard.models.spelling.forms import is_flags
from clozeguard.models.spelling.surface import as_shown
from clozeguard.models.spelling.vocabulary import Vocabulary
from clozeguard.models.spelling.weights import likeliest_letters

_TAG = (
    r"<!--.{0,80}?-->|</?[a-z#][^<>]{0,80}>|\[/?[a-z]{1,9}(?:=[^\]]{0,20})?\]|\x1b?\[[0-9;]{1,12}m"
)
_TAGS = regex.compile(_TAG)
# Ordinary words hold these too, as in "r&d" and "f*ck*ng", so they go only if a word is left.
_MARKS = regex.compile(
    r"[\u00a7&](?:#[0-9a-f]{6}|[0-9a-fk-or])|\^[0-9]|\x03[0-9]{1,2}|[*_~|`]+|[-=\\]\s+|=[0-9a-f]{2}"
)
_WORD = regex.compile(rf"(?:(?<=[\p{{L}}\d>])(?:{_TAG})|\S)++")
_INSIDE = regex.compile(rf"[\p{{L}}\d](?:{_TAG})++[\p{{L}}\d]")
_CORE = regex.compile(r"[\p{L}\d@$].*[\p{L}\d$][\p{M}--\p{Inherited}]*|$", regex.DOTALL | regex.V1)
_FLAG_LETTERS = regex.compile(r"[\U0001F1E6-\U0001F1FF]+")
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
_EMOJI = regex.compile(r"\p{Extended_Pictographic}\uFE0F?")


class Shown(NamedTuple):
    start: int
    end: int
    word: str


def shown_words(text: str, vocabulary: Vocabulary) -> list[Shown]:
    """`text` is in lower case."""
    words: list[Shown] = []
    for match in _WORD.finditer(text):
        word = vocabulary.recall(_rendered, match[0])
        is_broken = words and words[-1].word.endswith(("-", "=", "\\"))
        if is_broken and (joined := _without_marks(f"{words[-1].word} {word}", vocabulary)):
            words[-1] = Shown(words[-1].start, match.end(), joined)
        else:
            words.append(Shown(match.start(), match.end(), word))
    return words


def as_displayed(text: str) -> str | None:
    """With its right-to-left overrides applied, if it has any."""
    if not _OVERRIDE.search(text):
        return None
    return " ".join(as_shown(word) for word in str(get_display(text, base_dir="L")).split())


def _rendered(written: str, vocabulary: Vocabulary) -> str:
    if written.isascii() and written.isalpha():
        return written
    word = _TAGS.sub("", written) if _INSIDE.search(written) else written
    if not word.isascii():
        word = _FLAG_LETTERS.sub(_unflagged, word)
    shown = as_shown(word).lower()
    if not shown.isascii() and any(map(str.isalpha, shown)):
        lettered = as_shown(_EMOJI.sub(lambda emoji: _shape_of(emoji[0][0]), shown))
        if _is_word(lettered, vocabulary) and not vocabulary.is_common(_EMOJI.sub("", shown)):
            shown = lettered
    # Entities for punctuation are everywhere, and hide nothing.
    if written != shown == html.unescape(written) and _letters(shown) == _letters(written):
        return written
    return _without_marks(shown, vocabulary) or shown


def _without_marks(word: str, vocabulary: Vocabulary) -> str | None:
    core = _CORE.search(word)
    if (bare := _MARKS.sub("", core[0])) == core[0]:
        return None
    is_paired = all(
        len(regex.findall(f"[{mark}]+", core[0])) % 2 == 0 or mark in word.replace(core[0], "")
        for mark in "*_"
    )
    if is_paired and _is_word(bare, vocabulary):
        return str(word[: core.start()].strip("*_~|`") + bare + word[core.end() :].strip("*_~|`"))
    return None


def _is_word(word: str, vocabulary: Vocabulary) -> bool:
    letters = likeliest_letters(word.strip(".,;:?\"')("), vocabulary.alphabet)
    return len(letters) > 2 and letters in vocabulary.readings


def _letters(word: str) -> list[str]:
    return list(regex.findall(r"(?<![&#\p{L}])\p{L}+", word))


def _unflagged(run: regex.Match[str]) -> str:
    letters = "".join(unicodedata.name(char)[-1] for char in run[0]).lower()
    return str(run[0]) if is_flags(letters) else letters


@lru_cache(maxsize=4096)
def _shape_of(emoji: str) -> str:
    name = unicodedata.name(emoji, "")
    return next((shape for part, shape in _EMOJI_SHAPES.items() if part in name), emoji)
