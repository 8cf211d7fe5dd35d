"""SymSpell as it comes, with its own dictionaries and its usual two edits."""

from collections.abc import Callable
from importlib.resources import files

import regex
from symspellpy import SymSpell, Verbosity

_MOST_EDITS = 2
_WORD = regex.compile(r"[\w@$*']*\p{L}[\w@$*']*")


def stock_correctors() -> dict[str, Callable[[str], str]]:
    speller, folder = SymSpell(_MOST_EDITS), files("symspellpy")
    speller.load_dictionary(str(folder / "frequency_dictionary_en_82_765.txt"), 0, 1)
    speller.load_bigram_dictionary(str(folder / "frequency_bigramdictionary_en_243_342.txt"), 0, 2)

    def nearest(word: regex.Match[str]) -> str:
        return str(speller.lookup(word[0].lower(), Verbosity.TOP, include_unknown=True)[0].term)

    return {
        "corrector_by_word": lambda text: _WORD.sub(nearest, text),
        # This one also splits and joins words.
        "corrector_by_sentence": lambda text: speller.lookup_compound(text, _MOST_EDITS)[0].term,
    }
