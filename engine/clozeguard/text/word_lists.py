"""The words that people write in each language, and how often."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from importlib.util import find_spec

import msgspec

from clozeguard.errors import InputError, MissingExtraError

FORMAT_VERSION = 1
WORD_LIST = "words.json"
ENGLISH = "en"
UNSPACED = ("ja", "th", "zh")
"""Languages that write no spaces between their words."""
# Languages that share a list.
_ALIASES = {"bs": "sh", "hr": "sh", "sr": "sh", "fil": "tl", "no": "nb"}
Bands = list[tuple[float, str]]
"""Each Zipf frequency, the log10 of uses in a billion words, with its words between spaces."""


class WordList(msgspec.Struct, frozen=True):
    format_version: int
    credit: str
    english: Bands
    other_languages: str
    """Empty since the engine has had its own, in `common_words`."""


class LanguageList(msgspec.Struct, frozen=True):
    """Of any language but English."""

    format_version: int
    credit: str
    language: str
    words: Bands


class _CommonWords(msgspec.Struct):
    languages: dict[str, Bands]


@cache
def installed_word_list() -> WordList:
    """The one that `hatch_build.py` made."""
    return msgspec.json.decode(_installed(WORD_LIST), type=WordList)


@cache
def common_words() -> dict[str, Bands]:
    """A few thousand of each language that can be read. `hatch_build.py` made these too."""
    return msgspec.json.decode(_installed("languages.json"), type=_CommonWords).languages


def checked_languages(codes: Iterable[str]) -> list[str]:
    """Each once, in order. A region, as in `pt-BR`, makes no difference."""
    languages = []
    for given in [codes] if isinstance(codes, str) else codes:
        code = str(given).lower().replace("_", "-").partition("-")[0].strip()
        if code in UNSPACED:
            raise InputError(
                f"{given!r} writes no spaces between its words, so it has no word list. "
                "Invisible and styled characters are undone in it whichever languages you choose."
            )
        if (code := _ALIASES.get(code, code)) not in common_words():
            raise InputError(
                f"There is no word list for {given!r}. Choose from: {', '.join(common_words())}."
            )
        languages.append(code)
    if not languages:
        raise InputError("Give at least one language, such as 'en'.")
    return list(dict.fromkeys(languages))


@cache
def has_word_list(language: str) -> bool:
    """Whether this installation can read it."""
    return language == ENGLISH or (language in common_words() and bool(find_spec("wordfreq")))


def installed_words(language: str, is_brief: bool = False) -> Bands:
    if language == ENGLISH:
        return installed_word_list().english
    return language_list(language, is_brief).words


def language_list(language: str, is_brief: bool = False) -> LanguageList:
    try:
        from clozeguard.text.from_wordfreq import BRIEF, CREDIT, RAREST, bands_of
    except ModuleNotFoundError as error:
        raise MissingExtraError(f"The word list for {language!r}", "languages") from error
    return LanguageList(
        FORMAT_VERSION, CREDIT, language, bands_of(language, BRIEF if is_brief else RAREST)
    )


def _installed(name: str) -> bytes:
    return files("clozeguard_words").joinpath(name).read_bytes()
