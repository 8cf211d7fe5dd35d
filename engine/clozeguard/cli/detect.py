"""`clozeguard detect`."""

import json
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import typer

from clozeguard.cli import options
from clozeguard.cli.render import render
from clozeguard.cli.terminal import console, warn
from clozeguard.detection import Detection, Reason, Verdict
from clozeguard.detector import Detector
from clozeguard.errors import InputError
from clozeguard.pipeline import GROUP_SIZE
from clozeguard.profiles import DEFAULT_PROFILE
from clozeguard.records import STDIN, Record, read_records
from clozeguard.runtime.cuda.options import CudaOptions


def detect(
    texts: Annotated[list[str] | None, typer.Argument(help="Texts to check.")] = None,
    input_file: Annotated[
        Path | None,
        typer.Option("--input", "-i", help="A text or JSONL file, one text a line; - is stdin."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
    bundle: options.BundleOption = None,
    profile: options.ProfileOption = DEFAULT_PROFILE,
    device: options.DeviceOption = "auto",
    r: options.RateOption = None,
    k: options.RefillsOption = None,
    threads: options.ThreadsOption = None,
    threshold: Annotated[
        float | None, typer.Option(help="Use this in place of the calibrated one.")
    ] = None,
    watch_labels: Annotated[
        list[str] | None,
        typer.Option("--watch-label", help="Examine only texts with this label. May be repeated."),
    ] = None,
    deadline_ms: Annotated[
        float | None, typer.Option(min=0, help="Leave a text unchecked after this long.")
    ] = None,
    cuda_capture: options.CudaCaptureOption = False,
    cuda_memory_mb: options.CudaMemoryOption = CudaOptions.memory_mb,
    column: options.ColumnOption = "text",
    file_format: options.FormatOption = None,
) -> None:
    """Check texts from the arguments, a file or stdin."""
    if not texts and input_file is None:
        if sys.stdin.isatty():
            raise InputError("Nothing to check. Give texts, --input FILE, or pipe lines in.")
        input_file = STDIN
    records: Iterable[Record] = [Record((text,)) for text in texts or []]
    if input_file is not None:
        from_file = read_records(input_file, (column,), file_format)
        # Reading a row now reports a wrong path before the models are loaded.
        first = [] if input_file == STDIN else list(islice(from_file, 1))
        records = chain(records, first, from_file)

    cuda = CudaOptions(capture=cuda_capture, memory_mb=cuda_memory_mb)
    detector = Detector.load(
        bundle,
        profile,
        device,
        r=r,
        k=k,
        threads=threads,
        threshold=threshold,
        watch_labels=watch_labels,
        cuda=cuda,
    )
    if device == "auto":
        warn(detector.device_note)
    # A program on the other end of a pipe may wait for each answer before it writes again.
    group_size = 1 if input_file == STDIN else GROUP_SIZE
    failed = False
    for record, detection in _detect_records(detector, iter(records), group_size, deadline_ms):
        if record.problem:
            warn(record.problem)
        failed |= bool(record.problem) or detection.reason is Reason.MODEL_ERROR
        if as_json:
            print(json.dumps(detection.to_dict()), flush=True)
        else:
            console().print(render("".join(record.texts), detection))
    raise typer.Exit(int(failed))


def _detect_records(
    detector: Detector, records: Iterator[Record], group_size: int, deadline_ms: float | None
) -> Iterator[tuple[Record, Detection]]:
    """A row that could not be read still gets a result, so that output lines up with input."""
    unreadable = Detection(
        verdict=Verdict.UNCHECKED, reason=Reason.INVALID_TEXT, threshold=detector.threshold
    )
    while group := list(islice(records, group_size)):
        texts = [text for record in group for text in record.texts]
        if deadline_ms is None:
            detections = detector.detect_stream(texts)
        else:
            detections = (detector.detect(text, deadline_ms) for text in texts)
        for record in group:
            yield record, unreadable if record.problem else next(detections)
