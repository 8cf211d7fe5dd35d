"""`clozeguard reproduce`."""

from enum import StrEnum
from itertools import product
from pathlib import Path
from typing import Annotated

from typer import Option

from clozeguard.bundle.default import DEFAULT_MLM
from clozeguard.cli import options
from clozeguard.errors import needs_extra
from clozeguard.runtime import Hardware, check_runtime
from clozeguard_bench.attacks.attacker import WORD_RECIPES, Recipe
from clozeguard_bench.attacks.resources import DEFAULT_ENCODER, Resources
from clozeguard_bench.cli.attack import EncoderOption, SynonymsOption, WordNetOption
from clozeguard_bench.cli.evaluate import DetectorsOption, print_result
from clozeguard_export.convert.sources.wordnet import SYSTEM_FOLDER


class Study(StrEnum):
    GRID = "grid"
    ABLATION = "ablation"
    GRAYBOX = "graybox"
    ADAPTIVE = "adaptive"
    STRENGTH = "strength"


class VictimKind(StrEnum):
    BERT = "bert"
    ALBERT = "albert"
    CNN = "cnn"
    LSTM = "lstm"
    DISTILBERT = "distilbert"
    MINILM = "minilm"


_PAPER_CORPORA = ("sst2", "agnews", "imdb")
_PAPER_VICTIMS = (VictimKind.BERT, VictimKind.ALBERT, VictimKind.CNN, VictimKind.LSTM)


def reproduce(
    data: Annotated[Path, Option(help="Holds CORPUS-train.jsonl and CORPUS-test.jsonl.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder to work in.")],
    studies: Annotated[list[Study] | None, Option("--study", help="By default, the grid.")] = None,
    corpora: Annotated[
        list[str] | None, Option("--corpus", help="By default sst2, agnews and imdb.")
    ] = None,
    victims: Annotated[
        list[VictimKind] | None, Option("--victim", help="By default, the first four.")
    ] = None,
    recipes: Annotated[
        list[Recipe] | None, Option("--recipe", help="By default, the first four.")
    ] = None,
    detectors: DetectorsOption = None,
    pairs: Annotated[int, Option(min=1, help="Wanted in each cell.")] = 500,
    clean: Annotated[int, Option(min=19, help="Test texts kept for false alarms.")] = 200,
    texts: Annotated[int, Option(min=1, help="To attack in the last three studies.")] = 200,
    most_words: Annotated[int | None, Option(min=1, help="Skip longer test texts.")] = None,
    finetuning_texts: Annotated[
        int, Option(min=20, help="The most that a transformer is trained on.")
    ] = 10_000,
    timed: Annotated[int, Option(min=0, help="Texts to time each detector on.")] = 10,
    mlm: Annotated[str, Option(help="The masked language model.")] = DEFAULT_MLM,
    wordnet: WordNetOption = SYSTEM_FOLDER,
    synonyms: SynonymsOption = None,
    encoder: EncoderOption = DEFAULT_ENCODER,
    threads: options.ThreadsOption = None,
) -> None:
    """Run the papers' experiments, or any subset of them. Run it again to resume."""
    with needs_extra("bench"):
        import torch

        from clozeguard_bench.reproduction import attack_studies, graybox_study, grid
        from clozeguard_bench.reproduction.workbench import Workbench

    check_runtime(hardware := Hardware("cpu", threads))
    if threads:
        torch.set_num_threads(threads)
    options.make_output_folder(output)
    resources = Resources(wordnet, synonyms, encoder)
    sizes = (pairs, clean, texts, most_words, finetuning_texts)
    bench = Workbench(
        data, output, hardware, resources, mlm, *sizes, detectors or [], timed, print_result
    )
    others = {
        Study.ABLATION: grid.ablation,
        Study.GRAYBOX: graybox_study.graybox,
        Study.ADAPTIVE: attack_studies.adaptive,
        Study.STRENGTH: attack_studies.strength,
    }
    for study in studies or [Study.GRID]:
        if study in others:
            others[study](bench)
            continue
        # A missing file should not come to light after hours of work.
        for corpus in corpora or _PAPER_CORPORA:
            bench.test_rows(corpus)
        for corpus, victim in product(corpora or _PAPER_CORPORA, victims or _PAPER_VICTIMS):
            grid.grid(bench, corpus, victim, recipes or list(WORD_RECIPES))
