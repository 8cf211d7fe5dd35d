"""Builds a bundle's word list from wordfreq."""

from functools import cache

import regex
import wordfreq

from clozeguard.bundle.word_list import FORMAT_VERSION, WordList

_CREDIT = (
    "From wordfreq 3 (Robyn Speer, 2022, https://github.com/rspeer/wordfreq), shortened. "
    "Licensed under CC BY-SA 4.0: https://creativecommons.org/licenses/by-sa/4.0/. Its sources "
    "include Google Books Ngrams, the Leeds Internet Corpus, Wikipedia, ParaCrawl, OpenSubtitles, "
    "Twitter, and the freely available SUBTLEX lists of Marc Brysbaert and others."
)
_OTHER_LANGUAGES = "ca cs da de es fi fil fr hu id is it lt lv ms nb nl pl pt ro sh sk sl sv tr vi"
# Below these Zipf frequencies, lists are mostly misspellings and names.
_RAREST_ENGLISH, _RAREST_OTHER = 2.0, 4.5
_LATIN_WORD = regex.compile(r"\p{Latin}+(?:'\p{Latin}+)?")


@cache
def build_word_list() -> WordList:
    english = _bands("en", "large", _RAREST_ENGLISH)
    zipfs = {word: zipf for zipf, words in english for word in words}
    others = {
        word
        for language in _OTHER_LANGUAGES.split()
        for zipf, words in _bands(language, "small", _RAREST_OTHER)
        for word in words
        # Every language's list holds common English words too.
        if zipf > zipfs.get(word, 0) + 1
    }
    bands = [(zipf, " ".join(words)) for zipf, words in english if words]
    return WordList(FORMAT_VERSION, _CREDIT, bands, " ".join(sorted(others)))


def _bands(language: str, size: str, rarest: float) -> list[tuple[float, list[str]]]:
    """wordfreq keeps a band for each hundredth of a Zipf unit, from 9 down."""
    bands = wordfreq.get_frequency_list(language, size)[: round((9 - rarest) * 100) + 1]
    return [
        (round(9 - place / 100, 2), list(filter(_LATIN_WORD.fullmatch, words)))
        for place, words in enumerate(bands)
    ]
