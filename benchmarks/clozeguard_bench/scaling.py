"""How a scan's time and memory grow with its rows: `python -m clozeguard_bench.scaling`."""

import json
import os
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from clozeguard import ClozeguardError
from clozeguard.bundle import Bundle, write_record
from clozeguard.cli import options
from clozeguard.cli.main import run
from clozeguard.readers.records import read_texts
from clozeguard_bench.results import result_header
from clozeguard_bench.speed.arms import resident_bytes

_FACTOR = 10


def scaling(
    input_file: Annotated[Path, typer.Option("--input", "-i")],
    bundle: Annotated[Path, typer.Option()],
    output: Annotated[Path, typer.Option("--output", "-o")],
    rows: Annotated[int, typer.Option(min=1, help="In the smaller scan.")] = 200,
    deadline_ms: options.DeadlineOption = None,
) -> None:
    """Scan some rows, then the same rows ten times over, then the first again.

    With --deadline-ms 0 no model runs, which leaves the reading and writing to be measured.
    """
    texts = read_texts(input_file)[:rows]
    more = [
        f"--bundle={bundle}",
        *([] if deadline_ms is None else [f"--deadline-ms={deadline_ms}"]),
    ]
    start_up, before, large, after = (
        _scan(texts, count, more) for count in (1, rows, rows * _FACTOR, rows)
    )
    small_seconds = mean([before["seconds"], after["seconds"]])
    result = {
        **result_header(Bundle.open(bundle)),
        "input": input_file.name,
        "deadline_ms": deadline_ms,
        "scans": [start_up, before, large, after],
        "time_ratio": large["seconds"] / small_seconds,
        "time_ratio_without_start_up": (large["seconds"] - start_up["seconds"])
        / (small_seconds - start_up["seconds"]),
        "memory_ratio": large["peak_mb"] / mean([before["peak_mb"], after["peak_mb"]]),
    }
    write_record(output, result)


def _scan(texts: list[str], rows: int, arguments: list[str]) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        source, target = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
        with source.open("w") as file:
            file.writelines(
                json.dumps({"text": text}) + "\n" for text in islice(cycle(texts), rows)
            )
        command = [sys.executable, "-m", "clozeguard", "detect", f"--input={source}"]
        started = time.perf_counter()
        with subprocess.Popen([*command, f"--output={target}", *arguments]) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    if status:
        raise ClozeguardError("The scan failed. The cause is printed above.")
    return {"rows": rows, "seconds": seconds, "peak_mb": resident_bytes(usage.ru_maxrss) / 1e6}


if __name__ == "__main__":
    run({"scaling": scaling}, "python -m clozeguard_bench.scaling")
