"""Undoes evasions that touch every word, where masking any one of them would show nothing."""

import unicodedata
from functools import lru_cache

import regex

from clozeguard.bundle import ENGLISH
from clozeguard.deadline import NO_DEADLINE, Deadline
from clozeguard.detection import Step
from clozeguard.method.asks import Work
from clozeguard.method.cases import Case, Finding
from clozeguard.models import Blocking, Lexicon
from clozeguard.models.spelling.alphabet import confusables

# Only in these scripts: Arabic and Indic ones, and emoji, have proper uses for joiners.
_ALPHABETIC = r"[\p{Latin}\p{Cyrillic}\p{Greek}]"
_INVISIBLE_IN_A_WORD = regex.compile(
    rf"(?<={_ALPHABETIC})\p{{Default_Ignorable_Code_Point}}++(?={_ALPHABETIC})"
)
_LETTERS = regex.compile(r"\p{Alphabetic}+")
_OTHER_SCRIPT = regex.compile(r"[^\p{Latin}\P{Alphabetic}]")
_LATIN = regex.compile(r"\p{Latin}")
# Lone letters with the same separator between them. "s a" in "it's a" is not such a run.
# Spaces go last, or "a b.a.d" would be read as the run "a b".
_SPACED_OUT = [
    regex.compile(
        rf"(?<![^\W_]|\w['\u2019])\p{{Latin}}({separator})\p{{Latin}}(?:\1\p{{Latin}})*(?![^\W_])"
    )
    for separator in ("[._*-]", " ")
]
# Shorter runs are common in ordinary text, as in "U.S.A." and "plan B I think".
_TELLING_RUN = 4
# Russian and Greek have short words made wholly of look-alikes, but not sentences.
_TELLING_LETTERS = 10
_OTHER_SCRIPT_SHARE = 0.2
# Up to here are the letters of real spellings, such as Turkish's dotless i.
_LAST_EUROPEAN_LETTER = "\u017f"


def compare_normalised_form(case: Case) -> Work[None]:
    """At full precision, like the label that it is compared with."""
    if case.components.vocabularies and (
        isinstance(case.rule, Blocking) or case.vocabulary.language != ENGLISH
    ):
        # Nothing could outrank its score of 1, and the plain reading covers all that it does.
        return
    seen = case.reading.seen
    plain = undisguise(seen, case.components.lexicon, case.deadline)
    if plain != seen and (plain := case.components.taught.without_excused(seen, plain)) != seen:
        [logits] = yield from case.classify([plain], exact=True)
        if case.margin(logits) < 0:
            case.find(Finding(1.0, Step.NORMALISED_FORM, plain, logits))


def undisguise(text: str, lexicon: Lexicon, deadline: Deadline = NO_DEADLINE) -> str:
    """The text as a person reads it. Plain text comes back as it is."""
    if not text.isascii():
        text = _INVISIBLE_IN_A_WORD.sub("", _without_homoglyphs(text))
    return _without_spacing(text, lexicon, deadline)


def _without_homoglyphs(text: str) -> str:
    """Only where a word and its text come out as Latin, so that other scripts are left alone."""
    twins = {ord(char): twin for char in set(text) if (twin := _ascii_twin(char))}
    if not twins:
        return text

    def in_latin(word: regex.Match[str]) -> str:
        plain = word[0].translate(twins)
        return str(word[0] if _OTHER_SCRIPT.search(plain) else plain)

    plain: str = _LETTERS.sub(in_latin, text)
    letters = sum(map(len, _LETTERS.findall(plain)))
    is_latin = len(_OTHER_SCRIPT.findall(plain)) <= _OTHER_SCRIPT_SHARE * letters
    is_telling = letters >= _TELLING_LETTERS or _LATIN.search(unicodedata.normalize("NFKC", text))
    return plain if is_latin and is_telling else text


@lru_cache(maxsize=4096)
def _ascii_twin(char: str) -> str | None:
    """The ASCII letter that another letter looks like, by Unicode's own tables."""
    if char <= _LAST_EUROPEAN_LETTER or not _LETTERS.match(char):
        return None
    for twin in (unicodedata.normalize("NFKC", char), *confusables(char)):
        if twin.isascii() and twin.isalpha():
            # The tables take capital I for small l.
            return "I" if twin == "l" and char.isupper() else twin
    return None


def _without_spacing(text: str, lexicon: Lexicon, deadline: Deadline) -> str:
    def join(run: regex.Match[str]) -> str:
        return " ".join(lexicon.split(run[0][::2], deadline))

    runs = (run[0] for pattern in _SPACED_OUT for run in pattern.finditer(text))
    if any(len(run[::2]) >= _TELLING_RUN for run in runs):
        for pattern in _SPACED_OUT:
            text = pattern.sub(join, text)
    return text
