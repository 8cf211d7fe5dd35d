"""Cuts word lists from wordfreq. The build runs this file too, so it imports nothing of ours."""

from collections import defaultdict
from collections.abc import Iterator

import regex
import wordfreq
from wordfreq.language_info import get_language_info

CREDIT = (
    "From wordfreq 3 (Robyn Speer, 2022, https://github.com/rspeer/wordfreq), shortened. "
    "Licensed under CC BY-SA 4.0: https://creativecommons.org/licenses/by-sa/4.0/. Its sources "
    "include Google Books Ngrams, the Leeds Internet Corpus, Wikipedia, ParaCrawl, OpenSubtitles, "
    "Twitter, and the freely available SUBTLEX lists of Marc Brysbaert and others."
)

# Zipf frequencies. Below the first, lists are mostly misspellings and names.
RAREST, BRIEF, _COMMON = 2.0, 3.0, 4.5
# Past this, Python's dictionaries double in size.
_MOST_WORDS = 170_000
_UNSPACED = ("ja", "zh")
# By ISO 639-1, and by Unicode's names for scripts.
_WORDFREQ_CODES, _SCRIPTS = {"tl": "fil"}, {"Kore": "Hang"}
_SHARP_S = regex.compile(r"(?<=[aeiouäöü])ss")
_AFTER_A_LONG_VOWEL = regex.compile(r"(?:ei|[aeä]u|ie)ss")
_SELDOM_SHARP = 0.5

Bands = list[tuple[float, str]]


def bands_of(language: str, rarest: float = RAREST, decimals: int = 2) -> Bands:
    """Each Zipf frequency, from the highest, with its words between spaces."""
    bands: dict[float, list[str]] = defaultdict(list)
    for zipf, word in sorted(_words(language, rarest), key=lambda each: -each[0])[:_MOST_WORDS]:
        bands[round(zipf, decimals)].append(word)
    return [(zipf, " ".join(words)) for zipf, words in bands.items()]


def common_words() -> dict[str, Bands]:
    """Of every language that writes spaces between its words."""
    ours = {theirs: code for code, theirs in _WORDFREQ_CODES.items()}
    codes = (ours.get(each, each) for each in wordfreq.available_languages())
    return {code: bands_of(code, _COMMON, 1) for code in sorted(codes) if code not in _UNSPACED}


def _words(language: str, rarest: float) -> Iterator[tuple[float, str]]:
    code = _WORDFREQ_CODES.get(language, language)
    script = get_language_info(code)["script"]
    letters = rf"[\p{{{_SCRIPTS.get(script, script)}}}--[\p{{N}}\p{{P}}\p{{S}}]]+"
    is_word = regex.compile(rf"{letters}(?:['\u200c]{letters})?", regex.V1).fullmatch
    path = wordfreq.available_languages("small" if rarest >= BRIEF else "best")[code]
    # It has a band for each hundredth of a Zipf unit, from 9 down. This reader caches none.
    for place, band in enumerate(wordfreq.read_cBpack(path)[: round((9 - rarest) * 100) + 1]):
        for word in filter(is_word, band):
            yield from _unfolded(language, 9 - place / 100, word)


def _unfolded(language: str, zipf: float, word: str) -> Iterator[tuple[float, str]]:
    """wordfreq folds case, which loses two letters: the final sigma, and the sharp s."""
    yield zipf, word.removesuffix("\u03c3") + "\u03c2" if word.endswith("\u03c3") else word
    if language == "de" and (sharp := _SHARP_S.sub("ß", word, 1)) != word:
        yield zipf - _SELDOM_SHARP * (not _AFTER_A_LONG_VOWEL.search(word)), sharp
