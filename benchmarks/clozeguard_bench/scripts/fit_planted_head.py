"""Trains the planted-word head. For the default masked model, it makes `planted/head.json`."""

from functools import cache
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clozeguard.bundle import write_record
from clozeguard.bundle.default import DEFAULT_MLM
from clozeguard.readers import read_texts
from clozeguard_bench import scripts
from clozeguard_bench.attacks.resources import Resources
from clozeguard_export.convert.sources.pretrained import load_masked_model
from clozeguard_export.planted.examples import Synonyms, make_examples
from clozeguard_export.planted.training import train_head


def fit_planted_head(
    texts: Annotated[list[Path], Argument(help="Ordinary texts. A file may be given twice.")],
    output: scripts.NewFileOption,
    mlm: Annotated[str, Option(help="The masked model.")] = DEFAULT_MLM,
    synonyms: Annotated[
        Path | None, Option(help="JSON that maps a word to its neighbours, beside WordNet's.")
    ] = None,
) -> None:
    """Each text gives one example, with up to four words swapped and up to two misspelt."""
    resources = Resources(synonyms_file=synonyms)
    sources: list[Synonyms] = [cache(resources.wordnet.synonyms)]
    if resources.listed_synonyms:
        sources.append(resources.neighbours)
    every = [text for path in texts for text in read_texts(path)]
    write_record(output, train_head(load_masked_model(mlm), list(make_examples(every, sources))))
