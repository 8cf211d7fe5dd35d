"""Makes attacks on texts that fitted nothing: `python -m clozeguard_bench.greedy_attack`.

It goes through the words by their gradient, and keeps the change to each that hurts most.
"""

import json
import random
import string
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from clozeguard import InputError
from clozeguard.bundle import Bundle
from clozeguard.cli import options
from clozeguard.cli.main import run
from clozeguard.cli.terminal import warn, with_progress
from clozeguard.records import read_texts
from clozeguard.runtime.cpu import CpuDevice
from clozeguard.runtime.graph_set import GraphSet
from clozeguard.victim import Victim
from clozeguard.words import Word, reason_to_refuse
from clozeguard_export.typos import misspell

_CANDIDATES = 6
_MOST_WORDS = 8


def greedy_attack(
    input_file: Annotated[Path, typer.Option("--input", "-i", help="A text or JSONL file.")],
    bundle: Annotated[Path, typer.Option()],
    output: Annotated[Path, typer.Option("--output", "-o")],
    synonyms: Annotated[
        Path | None, typer.Option(help="JSON that maps a word to others. Without it, typos.")
    ] = None,
    confidence: Annotated[float, typer.Option(help="Go on until the wrong label has this.")] = 0.99,
    limit: Annotated[int, typer.Option(min=1, help="Try a random sample of this size.")] = 200,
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
    if opened.manifest.graphs.gradient is None:
        raise InputError(f"{bundle} has no gradient graph, which this attack follows.")
    with closing(GraphSet(CpuDevice(threads))) as graphs:
        victim = Victim(opened, graphs, opened.manifest.graphs.gradient)
        rows = [
            {"original": text, "adversarial": attacked}
            for text in with_progress(texts, len(texts), "Attacking")
            if (attacked := attack(victim, text, candidates, confidence))
        ]
    output.write_text("".join(json.dumps(row) + "\n" for row in rows))
    warn(f"Broke {len(rows)} of {len(texts)} texts.")


def attack(
    victim: Victim, text: str, candidates: Callable[[str], list[str]], confidence: float
) -> str | None:
    reading = victim.read(text)
    [answer] = victim.answer([reading])
    margin = partial(victim.rule.margin, answer.logits)
    changes: list[tuple[Word, str]] = []
    lowest = margin(answer.logits)
    for index in np.argsort(answer.importances or [])[::-1]:
        word = reading.words[index]
        choices = [(word, other) for other in candidates(text[word.start : word.end])]
        tried = [victim.tokenize(reading.replacing([*changes, choice])) for choice in choices]
        margins = list(map(margin, victim.classify(tried)))
        if not margins or min(margins) >= lowest:
            continue
        lowest = min(margins)
        changes.append(choices[margins.index(lowest)])
        if lowest < 0:
            attacked = reading.replacing(changes)
            [exact] = victim.answer([victim.read(attacked)])
            if margin(exact.logits) < 0 and victim.rule.confidence(exact.logits) >= confidence:
                return attacked
        if len(changes) == _MOST_WORDS:
            break
    return None


if __name__ == "__main__":
    run({"greedy_attack": greedy_attack}, "python -m clozeguard_bench.greedy_attack")
