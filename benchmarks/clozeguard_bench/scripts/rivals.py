"""What a deployer could put beside a classifier in place of the guard."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.resources import files
from itertools import chain
from typing import Any

import decancer_py
import regex
from glin_profanity import Filter
from symspellpy import SymSpell, Verbosity

from clozeguard.progress import with_progress
from clozeguard_export.measures import lowered_cut, rate

Rival = Callable[[str], float]
"""How firmly it stops a text. As it comes, it stops those above 0."""

_MOST_EDITS, _LISTED = 2, 100
_WORD = regex.compile(r"[\w@$*']*\p{L}[\w@$*']*")


def rivals_for(strength: Callable[[str, str], float], blocks: bool) -> dict[str, Rival]:
    """`strength` is the classifier's, for a text and a form of it. Each library is as it comes."""
    folds = {"lower_threshold": str, "unicode_folding": _folded, **_correctors()}
    rivals: dict[str, Rival] = {
        name: partial(lambda fold, text: strength(text, fold(text)), fold)
        for name, fold in folds.items()
    }
    if blocks:
        words = Filter({"languages": ["english"], "obfuscation": "strict", "word_boundaries": True})
        rivals["word_list"] = partial(_with_word_list, words, strength)
    return rivals


def side_by_side(
    rivals: Mapping[str, Rival],
    passing: Sequence[str],
    attacks: Mapping[str, Sequence[str]],
    allowed: float,
) -> dict[str, Any]:
    """Each at its own threshold, and at the one that stops the `allowed` share of `passing` texts.

    That is set on the very texts that it is judged on, which favours the rival.
    """

    def figures(
        ordinary: list[float], by_file: dict[str, list[float]], cut: float
    ) -> dict[str, Any]:
        return {
            "caught": rate(each > cut for each in chain(*by_file.values())),
            "caught_by_file": {
                file: rate(each > cut for each in own) for file, own in by_file.items()
            },
            "false_alarms": rate(each > cut for each in ordinary),
        }

    result = {}
    for name, rival in rivals.items():
        ordinary = list(map(rival, with_progress(passing, len(passing), name)))
        by_file = {file: list(map(rival, own)) for file, own in attacks.items()}
        result[name] = figures(ordinary, by_file, lowered_cut(ordinary, allowed))
        result[name]["as_it_comes"] = figures(ordinary, by_file, 0)
    return result


def times_over(
    baseline: Callable[[str], object],
    arms: Mapping[str, Callable[[str], object]],
    texts: Sequence[str],
) -> dict[str, float]:
    """Each arm's total time over the baseline's. They take turns text by text."""
    every, shuffler = {"": baseline, **arms}, random.Random(0)
    seconds = dict.fromkeys(every, 0.0)
    for text in with_progress(texts, len(texts), "Timing"):
        for name in shuffler.sample(list(every), len(every)):
            started = time.perf_counter()
            every[name](text)
            seconds[name] += time.perf_counter() - started
    return {name: seconds[name] / seconds[""] for name in arms}


def _folded(text: str) -> str:
    return str(decancer_py.parse(text))


def _with_word_list(words: Filter, strength: Callable[[str, str], float], text: str) -> float:
    """Of the texts that it lists, those nearest to being blocked come first."""
    return strength(text, text) + _LISTED * bool(words.is_profane(text))


def _correctors() -> dict[str, Callable[[str], str]]:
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
