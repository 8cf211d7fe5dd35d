"""Makes attacks on texts that fitted nothing: `python -m clozeguard_bench.greedy_attack`.

It goes through the words by their gradient, and keeps the change to each that hurts most.
"""

import json
import random
import string
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from clozeguard import InputError
from clozeguard.bundle import Bundle
from clozeguard.cli import options
from clozeguard.cli.main import run
from clozeguard.cli.terminal import warn
from clozeguard.models import Victim, reason_to_refuse
from clozeguard.progress import with_progress
from clozeguard.readers.records import read_texts
from clozeguard.runtime.cpu import CpuDevice
from clozeguard.runtime.graph import GraphSet
from clozeguard_bench.attacks import search
from clozeguard_bench.attacks.trial import Goal, Trial
from clozeguard_export.fitting.typos import misspell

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
    if not opened.has_graph("gradient"):
        raise InputError(f"{bundle} has no gradient graph, which this attack follows.")

    def attack(text: str) -> str | None:
        trial = Trial(victim, text, Goal(confidence), budget=sys.maxsize, seed=0)
        changes = search.greedy_search(
            trial,
            search.by_gradient(trial),
            lambda index: candidates(trial.words[index]),
            lambda _trial, made, _index, _word: len(made) < _MOST_WORDS,
        )
        return trial.changed(changes) if changes else None

    with closing(GraphSet(CpuDevice(threads))) as graphs:
        victim = Victim(opened, graphs, "gradient")
        rows = [
            {"original": text, "adversarial": attacked}
            for text in with_progress(texts, len(texts), "Attacking")
            if victim.read(text).words and (attacked := attack(text))
        ]
    output.write_text("".join(json.dumps(row) + "\n" for row in rows))
    warn(f"Broke {len(rows)} of {len(texts)} texts.")


if __name__ == "__main__":
    run({"greedy_attack": greedy_attack}, "python -m clozeguard_bench.greedy_attack")
