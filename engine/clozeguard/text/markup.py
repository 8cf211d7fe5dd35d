"""A word as a screen would show it, with its markup rendered. All is in lower case."""

import html
import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from string import punctuation

import regex

from clozeguard.text.edits import likeliest_letters
from clozeguard.text.kinds import is_flags, is_link
from clozeguard.text.unicode import COLOUR_CODE, as_shown, in_lower_case, shape_of
from clozeguard.text.vocabulary import Vocabulary
from clozeguard.text.words import Words, phrase_key

_TAG = (
    r"<!--.{0,80}?-->|</?[a-z#][^<>]{0,80}>|\[/?[a-z]{1,9}(?:=[^\]]{0,20})?\]|\x1b?\[[0-9;]{1,12}m"
)
_TAGS = regex.compile(_TAG)
# Ordinary words hold these too, as in "r&d" and "f*ck*ng", so they go only if a word is left.
_MARKS = regex.compile(
    r"[\u00a7&](?:#[0-9a-f]{6}|[0-9a-fk-or])|\^[0-9]|[*_~|`]+|[-=\\]\s+|=[0-9a-f]{2}"
)
_INSIDE = regex.compile(rf"(?<=[\p{{L}}\d])(?:{_TAG})++(?=[\p{{L}}\d])", regex.IGNORECASE)
_COLOUR_CODE = re.compile(COLOUR_CODE)
_BROKEN_LINE = re.compile(r"[-=\\]\s+(?=\S)")
_CORE = regex.compile(r"[\p{L}\d@$].*[\p{L}\d$][\p{M}--\p{Inherited}]*|$", regex.DOTALL | regex.V1)
_FLAG_LETTERS = regex.compile(r"[\U0001F1E6-\U0001F1FF]+")
_EMOJI = regex.compile(r"\p{Extended_Pictographic}\uFE0F?")
_SELECTOR = regex.compile(r"[\p{Variation_Selector}\p{Emoji_Modifier}](?<=\p{S}.)")
_ODD_BLANK = re.compile(r"[^\S\x00-\x7f]\s*+(?=\S)")
_SHORTEST_PHRASE, _MOST_JOINED = 8, 16


def gaps_inside_words(words: Words, vocabulary: Vocabulary) -> set[int]:
    """The rows that go on with the one before, after a tag with blanks in it or a broken line.

    Or after a blank that is not a space, at which a tokenizer may not split.
    """
    text, rows = words.text, set[int]()

    def row_at(at: int) -> int:
        return bisect_right(words.spans, (at, len(text))) - 1

    for tags in _INSIDE.finditer(text) if "<" in text or "[" in text else ():
        rows.update(range(row_at(tags.start()) + 1, row_at(tags.end()) + 1))
    for gap in _BROKEN_LINE.finditer(text):
        row = row_at(gap.end())
        halves = " ".join(each.written for each in words.rows[row - 1 : row + 1])
        if _without_marks(in_lower_case(as_shown(halves), vocabulary.language), vocabulary):
            rows.add(row)
    for blank in () if text.isascii() else _ODD_BLANK.finditer(text):
        # Not all of them, or a long text would be one word.
        if (row := row_at(blank.end())) % _MOST_JOINED:
            rows.add(row)
    return rows


def rendered(written: str, vocabulary: Vocabulary) -> str:
    if written.isascii() and written.isalpha():
        return written
    word = _TAGS.sub("", written) if _INSIDE.search(written) else written
    word = _COLOUR_CODE.sub("", word)
    word = _with_spaces(word, vocabulary) or word
    if not word.isascii():
        word = _FLAG_LETTERS.sub(_unflagged, word)
    shown = as_shown(word).lower()
    if not shown.isascii() and any(map(str.isalpha, shown)):
        lettered = as_shown(_EMOJI.sub(lambda emoji: shape_of(emoji[0][0]), shown))
        if _is_word(lettered, vocabulary) and not vocabulary.is_common(_EMOJI.sub("", shown)):
            shown = lettered
    # Entities for punctuation are everywhere, and hide nothing.
    if written != shown == html.unescape(written) and _letters(shown) == _letters(written):
        return written
    return _without_marks(shown, vocabulary) or shown


def _with_spaces(word: str, vocabulary: Vocabulary) -> str | None:
    """Where one character that is no letter of the language stands between its words."""
    if len(word) < _SHORTEST_PHRASE or is_link(word):
        return None
    # ASCII's marks join the parts of names and paths, and a tokenizer splits at them anyway.
    letters = vocabulary.alphabet.letters
    others = Counter(char for char in word if char not in letters and char not in punctuation)
    for gap, count in others.most_common(1):
        parts = _SELECTOR.sub("", word).replace(gap, " ").split()
        if count > 1 and parts[2:]:
            known = [each for each in map(phrase_key, parts) if each in vocabulary.readings]
            is_a_phrase = 3 * len(known) >= 2 * len(parts) and sum(map(len, known)) > 2 * len(parts)
            if is_a_phrase and not _is_word(word, vocabulary):
                return " ".join(parts)
    return None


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
