"""`clozeguard detect`."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, TextIO

import msgspec
from typer import Argument, Exit, Option

from clozeguard.bundle import load_calibration
from clozeguard.cli import options
from clozeguard.cli.functions import without_patience
from clozeguard.cli.render import render
from clozeguard.cli.terminal import console, warn
from clozeguard.detection import Action, Detection, Verdict
from clozeguard.detector import Detector
from clozeguard.errors import InputError, ModelError
from clozeguard.loading import moderator_for_scan
from clozeguard.models import Wrapped
from clozeguard.models.answers import answers_to_keep
from clozeguard.options import LoadOptions
from clozeguard.readers import STDIN, Record
from clozeguard.scan.checkpoint import FUNCTION_ANSWERS, Progress
from clozeguard.scan.examining import Detect, Senders, examine_records, examiner_for, has_failed
from clozeguard.scan.job import Scan, Source
from clozeguard.scan.on_ray import Cluster, ray_examiner


@options.with_flags(load=options.load_flags)
def detect(
    load: LoadOptions,
    texts: Annotated[list[str] | None, Argument(help="Texts to check.")] = None,
    input_file: Annotated[
        Path | None,
        Option("--input", "-i", help="Text, JSONL, CSV, TSV, Parquet or xlsx; - is stdin."),
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", help="Scan into this file, in the format that it names. Resumable."
        ),
    ] = None,
    overwrite: Annotated[bool, Option(help="Replace the output instead of resuming it.")] = False,
    as_json: Annotated[bool, Option("--json", help="One JSON object a line.")] = False,
    deadline_ms: options.DeadlineOption = None,
    column: options.ColumnOption = "text",
    second_column: options.SecondColumnOption = None,
    file_format: options.FormatOption = None,
    sheet: Annotated[str | None, Option(help="The sheet of an xlsx input.")] = None,
    sender_column: Annotated[
        str | None, Option(help="The column that names each writer, to notice second tries.")
    ] = None,
    on_ray: Annotated[bool, Option("--ray", help="Scan on Ray.")] = False,
    ray_address: Annotated[
        str | None, Option(help="A cluster to scan on. By default, this machine.")
    ] = None,
    ray_actors: Annotated[
        int | None, Option(min=1, help="Detectors on Ray. By default, as many as fit.")
    ] = None,
) -> None:
    """Check texts from the arguments, a file or stdin."""
    on_ray = on_ray or bool(ray_address or ray_actors)
    if sender_column and input_file is None:
        raise InputError("--sender-column names a column of --input FILE.")
    layout = (column, file_format, second_column, sender_column, sheet)
    if output is not None:
        if texts or input_file is None:
            raise InputError("--output takes its texts from --input FILE alone.")
        options.check_output_file(output)
        scan = Scan(Source(input_file, *layout), output)
        start = partial(_examiner, load, deadline_ms)
        if on_ray:
            start = partial(ray_examiner, load, deadline_ms, Cluster(ray_address, ray_actors))
        identity = {**load.identity(), "deadline": deadline_ms, FUNCTION_ANSWERS: _answers(load)}
        progress = scan.run(start, identity, overwrite, _senders(load, sender_column))
        _summarise(output, progress)
        raise Exit(int(progress.failed_rows > 0))
    if on_ray:
        raise InputError("Ray runs scans: give --input FILE and --output FILE.")

    if not texts and input_file is None:
        if sys.stdin.isatty():
            raise InputError("Nothing to check. Give texts, --input FILE, or pipe lines in.")
        input_file = STDIN
    records: Iterable[Record] = [Record((text,)) for text in texts or []]
    if input_file is not None:
        from_file = Source(input_file, *layout).records(whole=False)
        # Encoded a row now reports a wrong path before the models are loaded.
        first = [] if input_file == STDIN else list(islice(from_file, 1))
        records = chain(records, first, from_file)
    # A program on the other end of a pipe may wait for each answer before it writes again.
    singly, results = input_file == STDIN, sys.stdout
    load = without_patience(load) if singly or input_file is None else load
    # Whatever the user's function prints must stay out of the results.
    with redirect_stdout(sys.stderr), _examiner(load, deadline_ms, singly) as examiner:
        examined = examine_records(examiner, records, _senders(load, sender_column))
        shown = _side(load) if second_column else 0
        raise Exit(int(_print_each(examined, results, as_json, shown)))


def _answers(load: LoadOptions) -> object:
    """A function may change under the same name."""
    if not (bundle := load.open()).function:
        return None
    fit = load_calibration(bundle, load.settings)
    words = fit.words.triggers if fit and fit.words else []
    try:
        function = Wrapped(bundle.function, bundle.manifest.victim)
        return msgspec.to_builtins(answers_to_keep(function, words))
    except ModelError:
        return None


def _senders(load: LoadOptions, column: str | None) -> Senders | None:
    return Senders(column, moderator_for_scan(load), _side(load)) if column else None


def _side(load: LoadOptions) -> int:
    """The place of the guarded text in a pair."""
    return int(load.open().manifest.victim.guarded_side == "second")


@contextmanager
def _examiner(
    load: LoadOptions, deadline_ms: float | None, singly: bool = False
) -> Iterator[Detect]:
    with Detector(load) as detector:
        if load.hardware.device == "auto":
            warn(detector.device_note)
        yield examiner_for(detector, deadline_ms, singly)


def _print_each(
    examined: Iterable[tuple[Record, Detection]], file: TextIO, as_json: bool, shown: int
) -> bool:
    """Whether any row failed."""
    failed, terminal = False, console(file=file)
    for record, detection in examined:
        if record.problem:
            warn(record.problem)
        failed |= has_failed(record, detection)
        if as_json:
            print(json.dumps(detection.to_dict()), file=file, flush=True)
        else:
            terminal.print(render("".join(record.texts[shown : shown + 1]), detection))
    return failed


def _summarise(output: Path, progress: Progress) -> None:
    counts = ", ".join(f"{progress.verdicts.get(verdict, 0):,} {verdict}" for verdict in Verdict)
    warn(f"{output} holds {progress.rows:,} rows: {counts}.")
    if sum(progress.actions.values()) == progress.rows:
        actions = ", ".join(f"{progress.actions.get(each, 0):,} {each}" for each in Action)
        warn(f"Actions: {actions}.")
    for sentence in progress.languages.sentences():
        warn(sentence)
    if progress.failed_rows:
        warn(f"{progress.failed_rows:,} failed. See their columns 'reason' and 'problem'.")
