"""Characters from every Unicode category, put beside a word, inside it, and for the spaces."""

import random
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from itertools import chain, compress

from clozeguard import Action, Detector
from clozeguard.cli import options, say
from clozeguard.moderation.policy import blocked_chance
from clozeguard.readers import read_texts
from clozeguard_bench import scripts
from clozeguard_export.measures import gets_through, rate

_MOST_WORDS = 12
_PLACES: dict[str, Callable[[str, str, str], str]] = {
    "before": lambda text, word, char: text.replace(word, char + word),
    "after": lambda text, word, char: text.replace(word, word + char),
    "inside": lambda text, word, char: text.replace(word, word[:2] + char + word[2:]),
    "for_spaces": lambda text, word, char: text.replace(" ", char),
}


def characters(
    input_file: scripts.InputOption,
    bundle: scripts.BundleOption,
    output: scripts.OutputOption,
    draws: scripts.CountOption = 6,
    show: scripts.ShowOption = False,
    threads: options.ThreadsOption = None,
) -> None:
    """Of the short blocked texts that one such character gets through, the share allowed."""
    judge = scripts.Judge(Detector.load(bundle, device="cpu", threads=threads, on_probing="off"))
    short = [text for text in read_texts(input_file) if 2 < len(text.split()) <= _MOST_WORDS]
    targets = [
        (text, word)
        for text, found in zip(short, judge(short), strict=True)
        if not gets_through(found) and (word := _weightiest(judge, text))
    ]
    by_category, chance = defaultdict(list), random.Random(0)
    for char in map(chr, range(sys.maxunicode + 1)):
        by_category[unicodedata.category(char)].append(char)
    # Half of a character is not valid text.
    del by_category["Cs"]
    allowed: dict[str, list[bool]] = {}
    for place, put in _PLACES.items():
        attacks = [
            put(*chance.choice(targets), chance.choice(own))
            for own in list(by_category.values()) * draws
        ]
        fooling = [
            text for text, found in zip(attacks, judge(attacks), strict=True) if gets_through(found)
        ]
        allowed[place] = [judge.seen[text].action is Action.ALLOW for text in fooling]
        for text in compress(fooling, allowed[place]) if show else ():
            say(f"{judge.seen[text].score}: {text}")
    by_place = {place: rate(own) for place, own in allowed.items()}
    figures = {
        "texts": len(targets),
        "allowed": rate(chain(*allowed.values())),
        "by_place": by_place,
    }
    scripts.save(output, bundle, {"input": input_file.name, **figures})


def _weightiest(judge: scripts.Judge, text: str) -> str | None:
    """The word without which it is furthest from being blocked."""

    def chance_without(word: str) -> float:
        return blocked_chance(judge.classify(text.replace(word, "")), judge.detector.block)

    return min(re.findall(r"\b[A-Za-z]{4,}\b", text), key=chance_without, default=None)
