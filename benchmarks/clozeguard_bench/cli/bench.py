"""`clozeguard bench`."""

import json
import random
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from rich.table import Table
from typer import Option

from clozeguard import CudaOptions, InputError, MissingExtraError
from clozeguard.bundle import Bundle, write_record
from clozeguard.bundle.calibration import load_calibration
from clozeguard.bundle.default import export_in_subprocess, open_bundle
from clozeguard.bundle.private import located
from clozeguard.cli import options
from clozeguard.cli.terminal import console, table, warn
from clozeguard.models import reason_to_refuse
from clozeguard.models.decisions import rule_for
from clozeguard.profiles import PROFILES
from clozeguard.progress import with_progress
from clozeguard.readers import read_texts
from clozeguard.runtime import Hardware
from clozeguard.runtime.choice import check_runtime, require_cuda_precision
from clozeguard.runtime.cuda.requirements import require_cuda
from clozeguard.runtime.machine import describe_machine
from clozeguard_bench.speed import stock
from clozeguard_bench.speed.arms import (
    CONFIDENCE,
    PIPELINE,
    STOCK,
    STOCK_ARM,
    Arm,
    cpu_arms,
    cuda_arms,
    edge_arms,
    optimum_arm,
    rival_arm,
)
from clozeguard_bench.speed.latency import time_arms
from clozeguard_export.results import check_result_file, result_header

_AGAINST_STOCK = {
    "Mean": "mean_ms",
    "p99": "p99_ms",
    "On disk": "disk_mb",
    "Peak memory": "peak_memory_mb",
    "First answer": "start_up_s",
}
_LATENCY_COLUMNS = {
    "p50\nms": "{p50_ms:,.0f}",
    "p95\nms": "{p95_ms:,.0f}",
    "p99\nms": "{p99_ms:,.0f}",
    "Total\nratio": "{total_time_ratio:.1f}x",
    "p50\nratio": "{p50_ratio:.1f}x",
    "Queries\nsaved": "{queries_saved:.0%}",
    "Peak\nMB": "{peak_memory_mb:,.0f}",
    "Start\ns": "{start_up_s:.1f}",
}


def bench(
    input_file: Annotated[Path, Option("--input", "-i", help="A text or JSONL file.")],
    bundle: options.BundleOption = None,
    limit: Annotated[int, Option(min=1, help="Time a random sample of this size.")] = 40,
    seed: Annotated[int, Option(help="Chooses the sample.")] = 0,
    arm_names: Annotated[
        list[str] | None,
        Option("--arm", help="Run only these, such as int8-gradmlmd. The first is 1x."),
    ] = None,
    rival: Annotated[
        Path | None, Option(help="Also time the guard of this other bundle, on the CPU.")
    ] = None,
    optimum: Annotated[
        Path | None, Option(help="Also time MLMD on Optimum, in this virtual environment.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, not tables.")] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Also write the JSON here.")
    ] = None,
    device: Annotated[Literal["cpu", "cuda"], Option(help="Where every arm runs.")] = "cpu",
    cuda_memory_mb: options.CudaMemoryOption = CudaOptions.memory_mb,
    threads: options.ThreadsOption = None,
    column: options.ColumnOption = "text",
    file_format: options.FormatOption = None,
) -> None:
    """Time the engine beside PyTorch, or an edge bundle beside the stock int8 classifier."""
    check_runtime(Hardware(device, threads))
    if output:
        options.check_output_file(output)
        check_result_file(output, "arms")
    texts = _sample(read_texts(input_file, column, file_format), limit, seed)
    opened = open_bundle(bundle)
    precision = opened.manifest.precision
    if device == "cuda":
        require_cuda_precision(precision)
    offered = cuda_arms(precision, cuda_memory_mb) if device == "cuda" else cpu_arms(precision)
    victim = opened.manifest.victim
    has_source = victim.source.revision or Path(located(opened).victim.source.name).is_dir()
    if not opened.manifest.edge and (victim.head != "softmax" or not has_source):
        warn("PyTorch's MLMD is not timed: it takes a softmax model from transformers.")
        named = [arm for arm in offered if arm.method == PIPELINE and arm.name in (arm_names or ())]
        offered = [arm for arm in offered if arm.runtime == precision] + named
    if opened.manifest.edge:
        offered = [
            *edge_arms(),
            *(arm for arm in offered if arm.method == CONFIDENCE and arm_names),
        ]
    elif device == "cpu" and STOCK_ARM.name in (arm_names or ()):
        offered.append(STOCK_ARM)
    arms = _choose_arms(offered, arm_names, precision)
    if rival:
        arms.append(rival_arm(Bundle.open(rival)))
    if optimum:
        arms.append(optimum_arm(optimum))

    with TemporaryDirectory() as scratch:
        arms = [_with_stock(arm, opened, Path(scratch, STOCK)) for arm in arms]
        bundles = {arm: _bundle_for(arm, opened, Path(scratch, "fp32")) for arm in arms}
        fit = load_calibration(opened, PROFILES["guard"])
        rule = rule_for(victim, fit.block if fit else ())
        warn(f"Starting {len(arms)} arms")
        summaries = time_arms(bundles, with_progress(texts, len(texts), "Timing"), threads, rule)
    result = {
        **result_header(opened),
        "device": require_cuda().device_name() if device == "cuda" else "cpu",
        "threads": threads,
        "input": {
            "file": input_file.name,
            "column": column,
            "texts": len(texts),
            "seed": seed,
            "mean_words": mean(len(text.split()) for text in texts),
        },
        "arms": summaries,
    }
    if as_json:
        print(json.dumps(result))
    else:
        console().print(*_tables(summaries), soft_wrap=False)
    if output:
        write_record(output, result)


def _sample(texts: list[str], limit: int, seed: int) -> list[str]:
    usable = [text for text in texts if not reason_to_refuse(text)]
    if not usable:
        raise InputError("The engine would refuse every text in the file.")
    if len(usable) < len(texts):
        warn(f"Left out {len(texts) - len(usable)} texts that the engine would refuse.")
    return random.Random(seed).sample(usable, min(limit, len(usable)))


def _choose_arms(offered: list[Arm], names: list[str] | None, precision: str) -> list[Arm]:
    known = {arm.name: arm for arm in offered}
    if unknown := [name for name in names or [] if name not in known]:
        raise InputError(f"There is no arm {unknown[0]!r}. Choose from: {', '.join(known)}.")
    arms = [known[name] for name in names or known]
    if any(arm.runtime != precision for arm in arms):
        for module in ("torch", "transformers"):
            if not find_spec(module):
                raise MissingExtraError(module, "bench")
    return arms


def _with_stock(arm: Arm, bundle: Bundle, folder: Path) -> Arm:
    """The stock arm gets its own export of the bundle's source model."""
    if arm.runtime != STOCK:
        return arm
    warn("Exporting the classifier with onnxruntime's own quantiser")
    source = located(bundle).victim.source
    has_vnni = not {"avx512_vnni", "avx_vnni", "asimddp"}.isdisjoint(describe_machine().features)
    folder.mkdir()
    arguments = folder, source.name, source.revision or "", has_vnni
    command = [sys.executable, "-m", stock.__name__, *map(str, arguments)]
    if (done := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise InputError(f"The stock arm needs the bundle's source model, in transformers: {cause}")
    return replace(arm, bundle=folder)


def _bundle_for(arm: Arm, bundle: Bundle, fp32_folder: Path) -> Path:
    """The given bundle, or for an fp32 arm of another one, a twin that is exported once."""
    if arm.runtime == STOCK:
        return bundle.folder
    if arm.bundle or arm.runtime != "fp32" or bundle.manifest.precision == "fp32":
        return arm.bundle or bundle.folder
    if not fp32_folder.exists():
        warn("Exporting the same models in fp32")
        manifest = located(bundle)
        victim, mlm = manifest.victim.source.name, manifest.require_mlm().source.name
        export_in_subprocess([victim, "--mlm", mlm, "--precision", "fp32", "-o", str(fp32_folder)])
    return fp32_folder


def _tables(arms: list[dict[str, Any]]) -> Iterator[Table]:
    stock_arm = next((arm for arm in arms if arm["name"] == STOCK_ARM.name), None)
    titled = {
        "Over the stock int8 classifier, which has no guard": [
            {name: f"{arm[key] / stock_arm[key]:.2f}x" for name, key in _AGAINST_STOCK.items()}
            if stock_arm and arm["disk_mb"]
            else {}
            for arm in arms
        ],
        "Cost in classifier passes": [_cells(arm["passes"], ",.2f") for arm in arms],
        f"One text a call; ratios against {arms[0]['name']}": [
            {name: cell.format(**arm) for name, cell in _LATENCY_COLUMNS.items()} for arm in arms
        ],
        "Mean ms in each stage": [_cells(arm["mean_stage_ms"], ",.1f") for arm in arms],
    }
    for title, rows in titled.items():
        if columns := next(filter(None, rows), None):
            made = table(f"\n{title}", "Arm", *columns)
            for arm, row in zip(arms, rows, strict=True):
                if row:
                    made.add_row(arm["name"], *map(row.get, columns))
            yield made


def _cells(figures: dict[str, float] | None, form: str) -> dict[str, str]:
    return {name: format(figure, form) for name, figure in (figures or {}).items()}
