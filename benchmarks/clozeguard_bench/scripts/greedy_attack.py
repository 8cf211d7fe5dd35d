"""Makes attacks on texts that fitted nothing.

It goes through the words by their gradient, and keeps the change to each that hurts most.
"""

import json
import random
import string
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from clozeguard.bundle import Bundle
from clozeguard.cli import options, warn
from clozeguard.loading import open_classifier
from clozeguard.models import reason_to_refuse
from clozeguard.progress import with_progress
from clozeguard.readers import read_texts
from clozeguard.runtime import Hardware
from clozeguard_bench.scripts import BundleOption, InputOption, NewFileOption
from clozeguard_export.attacks import Goal, Trial, search
from clozeguard_export.attacks.edits import misspell

_CANDIDATES, _MOST_WORDS = 6, 8


def greedy_attack(
    input_file: InputOption,
    bundle: BundleOption,
    output: NewFileOption,
    synonyms: Annotated[
        Path | None, Option(help="JSON that maps a word to others. Without it, typos.")
    ] = None,
    confidence: Annotated[float, Option(help="Go on until the wrong label has this.")] = 0.99,
    limit: Annotated[int, Option(min=1, help="Try a random sample of this size.")] = 200,
    threads: options.ThreadsOption = None,
) -> None:
    """Write the pairs on which the attack succeeds, each confirmed at full precision."""
    chance = random.Random(0)
    neighbours = json.loads(synonyms.read_bytes()) if synonyms else None

    def candidates(word: str) -> list[str]:
        if neighbours is not None:
            return list(neighbours.get(word, []))[:_CANDIDATES]
        if len(word) < 4 or not word.isalpha():
            return []
        return [misspell(word, string.ascii_lowercase, chance) for _ in range(_CANDIDATES)]

    texts = [text for text in read_texts(input_file) if not reason_to_refuse(text)]
    texts = chance.sample(texts, min(limit, len(texts)))
    opened = Bundle.open(bundle)
    opened.verify()

    def attack(text: str) -> str | None:
        trial = Trial(victim, text, Goal(confidence), budget=sys.maxsize, seed=0)
        changes = search.greedy_search(
            trial,
            search.by_gradient(trial),
            lambda index: candidates(trial.words[index]),
            lambda _trial, made, _index, _word: len(made) < _MOST_WORDS,
        )
        return trial.changed(changes) if changes else None

    with open_classifier(opened, Hardware("cpu", threads), role="gradient") as victim:
        rows = [
            {"original": text, "adversarial": attacked}
            for text in with_progress(texts, len(texts), "Attacking")
            if victim.read(text).words and (attacked := attack(text))
        ]
    output.write_text("".join(json.dumps(row) + "\n" for row in rows))
    warn(f"Broke {len(rows)} of {len(texts)} texts.")
