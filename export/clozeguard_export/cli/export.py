"""`clozeguard export`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from clozeguard.calibration import calibrated_profiles
from clozeguard.cli.options import needs_extra
from clozeguard.cli.terminal import console, printable, warn
from clozeguard.default_bundle import DEFAULT_MLM, DEFAULT_VICTIM


def export(
    output: Annotated[Path, typer.Option("--output", "-o", help="The bundle folder to write.")],
    model: Annotated[
        str, typer.Argument(help="The classifier: a Hugging Face name or a folder.")
    ] = DEFAULT_VICTIM,
    mlm: Annotated[str, typer.Option(help="The masked language model.")] = DEFAULT_MLM,
    precision: Annotated[
        str, typer.Option(help="int8 for a CPU, fp16 for a GPU, or fp32.")
    ] = "int8",
) -> None:
    """Turn a classifier and a masked model into a bundle, checked against PyTorch."""
    started = time.monotonic()

    def show_step(step: str) -> None:
        warn(f"[{time.monotonic() - started:3.0f} s] {step}")

    show_step("Starting PyTorch")
    with needs_extra("export"):
        from clozeguard_export.exporter import export_bundle
        from clozeguard_export.parity import LIMITS

    bundle = export_bundle(output, model, mlm, precision, show_step)
    show_step("Done")

    out = console()
    out.print("Parity with PyTorch")
    for name, figure in bundle.manifest.parity.items():
        limit = LIMITS[name]
        out.print(f"  {limit.meaning:<38}{figure:<10.3g}({limit.describe(precision)})")
    out.print("Fused nodes")
    for graph, counts in bundle.manifest.fused_nodes.items():
        out.print(f"  {graph:<15}" + ", ".join(f"{count} {name}" for name, count in counts.items()))
    out.print(printable(f"Wrote {output} in {precision}."))
    if profiles := calibrated_profiles(bundle):
        out.print(f"It is calibrated for: {', '.join(profiles)}.")
    else:
        out.print("It gives scores, but no verdicts until you run 'clozeguard calibrate'.")
