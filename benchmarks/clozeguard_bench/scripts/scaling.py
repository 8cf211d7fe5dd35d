"""How a scan's time and memory grow with its rows."""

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

from typer import Option

from clozeguard import ClozeguardError
from clozeguard.cli import options
from clozeguard.readers import read_texts
from clozeguard_bench.scripts import BundleOption, InputOption, OutputOption, save
from clozeguard_bench.speed.process import resident_bytes

_FACTOR = 10


def scaling(
    input_file: InputOption,
    bundle: BundleOption,
    output: OutputOption,
    rows: Annotated[int, Option(min=1, help="In the smaller scan.")] = 200,
    deadline_ms: options.DeadlineOption = None,
) -> None:
    """Scan some rows, then the same rows ten times over, then the first again.

    With --deadline-ms 0 only the classifier runs.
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
        "input": input_file.name,
        "deadline_ms": deadline_ms,
        "scans": [start_up, before, large, after],
        "time_ratio": large["seconds"] / small_seconds,
        "time_ratio_without_start_up": (large["seconds"] - start_up["seconds"])
        / (small_seconds - start_up["seconds"]),
        "memory_ratio": large["peak_mb"] / mean([before["peak_mb"], after["peak_mb"]]),
    }
    save(output, bundle, result)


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
