"""`clozeguard evaluate`."""

import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

from clozeguard.bundle import Bundle, write_record, write_whole
from clozeguard.bundle.default import open_bundle
from clozeguard.cli import console, options, say, terminal, warn
from clozeguard.errors import InputError, needs_extra
from clozeguard.models import rule_for
from clozeguard.profiles import PROFILES
from clozeguard.readers import read_pairs, read_texts
from clozeguard.runtime import Hardware, check_runtime
from clozeguard.text.escapes import printable
from clozeguard_bench.attacks.resources import Resources
from clozeguard_bench.cli.attack import SynonymsOption, WordNetOption
from clozeguard_bench.evaluation import tables
from clozeguard_bench.evaluation.texts import POOLED
from clozeguard_export.convert.sources.wordnet import SYSTEM_FOLDER
from clozeguard_export.results import check_result_file

Item = TypeVar("Item")

DetectorsOption = Annotated[
    list[str] | None, Option("--detector", help="Run only these. May be repeated.")
]


@options.with_flags(hardware=options.hardware_flags)
def evaluate(
    hardware: Hardware,
    pairs: Annotated[list[Path], Option(help="JSONL pairs, or a CSV log of TextAttack's.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the results.")],
    more_pairs: Annotated[list[Path] | None, Argument(help="Further --pairs.")] = None,
    bundle: options.BundleOption = None,
    block: options.BlockOption = None,
    clean: Annotated[
        list[Path] | None, Option(help="Ordinary texts, for false alarms. May be repeated.")
    ] = None,
    detectors: DetectorsOption = None,
    train: Annotated[Path | None, Option(help="The training texts, for FGWS.")] = None,
    finetuned: Annotated[
        Path | None, Option(help="A bundle with a fine-tuned masked model, for GradMLMD-F.")
    ] = None,
    rival: Annotated[
        list[Path] | None, Option(help="Also run GradMLMD on this bundle's masked model.")
    ] = None,
    max_k: Annotated[int, Option(min=PROFILES["mlmd"].k, help="Sweep k up to this.")] = 5,
    limit: Annotated[int | None, Option(min=1, help="Sample this many a file.")] = None,
    timed: Annotated[int, Option(min=0, help="Texts to time each detector on.")] = 10,
    wordnet: WordNetOption = SYSTEM_FOLDER,
    synonyms: SynonymsOption = None,
    column: options.ColumnOption = "text",
    file_format: options.FormatOption = None,
) -> None:
    """Compare detectors on attacks against a bundle. Writes evaluation.json and report.html."""
    with needs_extra("bench"):
        from clozeguard_bench.evaluation.lineup import FINETUNED, Lineup
        from clozeguard_bench.evaluation.page import render_page
        from clozeguard_bench.evaluation.run import Comparison, run_evaluation

    check_runtime(hardware)
    paths = _by_name([*pairs, *(more_pairs or [])])
    left_out: dict[str, Counter[str]] = {name: Counter() for name in paths}
    attacks = {name: _sample(read_pairs(paths[name], left_out[name]), limit) for name in paths}
    ordinary = [
        text
        for path in clean or []
        for text in _sample(read_texts(path, column, file_format), limit)
    ]
    rivals = {FINETUNED: Bundle.open(finetuned)} if finetuned else {}
    for other in map(Bundle.open, rival or []):
        rivals[f"gradmlmd@{Path(other.manifest.require_mlm().source.name).name}"] = other
    training = read_texts(train, column, file_format) if train else []
    lineup = Lineup(detectors or [], training, Resources(wordnet, synonyms), rivals)
    opened = open_bundle(bundle)
    lineup.chosen(opened)
    rule_for(opened.manifest.victim, block or ())
    check_result_file(output / "evaluation.json", "detectors")
    if (output / "report.html").exists() and not (output / "evaluation.json").exists():
        raise InputError(f"{output} holds a report.html of something else. Name another folder.")
    options.make_output_folder(output)

    plan = Comparison(
        attacks, ordinary, lineup, max_k, timed, left_out=left_out, block=sorted(set(block or ()))
    )
    evaluation = run_evaluation(opened, plan, hardware, output / "evidence.sqlite")
    write_record(output / "evaluation.json", evaluation.result)
    write_whole(output / "report.html", render_page(evaluation).encode())
    print_result(evaluation.result)
    say(f"Intervals and charts are in {output / 'report.html'}")


def print_result(result: dict[str, Any]) -> None:
    for remark in tables.remarks(result):
        warn(remark)
    counts = ", ".join(f"{name} {count}" for name, count in result["pairs"].items())
    say(f"Pairs: {counts}. Clean texts: {result['clean_texts']}.")
    columns = (column.replace(" ", "\n", 1) for column in (*tables.COLUMNS, *tables.COST_COLUMNS))
    table = terminal.table("", "Detector", *columns)
    for name, detector in result["detectors"].items():
        quality = tables.quality_cells(detector["attacks"][POOLED], intervals=False)
        table.add_row(printable(name), *quality, *tables.cost_cells(detector, intervals=False))
    console().print(table, soft_wrap=False)


def _by_name(paths: list[Path]) -> dict[str, Path]:
    """By their stems, where those tell them apart."""
    stems = Counter([POOLED, "clean", *(path.stem for path in paths)])
    named = {path.stem if stems[path.stem] == 1 else f"file {path}": path for path in paths}
    if len(named) < len(paths):
        raise InputError("A file of pairs is given twice, and would count double.")
    return named


def _sample(items: Sequence[Item], limit: int | None) -> list[Item]:
    """Shuffled whole, so that a higher limit reuses the evidence of a lower one."""
    return random.Random(0).sample(items, len(items))[:limit] if limit else list(items)
