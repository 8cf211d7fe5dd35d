"""`clozeguard export`."""

import time
from pathlib import Path
from typing import Annotated, Literal

import typer

from clozeguard import InputError
from clozeguard.bundle import DEFAULT_MLM, DEFAULT_VICTIM, VictimSpec, load_calibration
from clozeguard.cli.terminal import console, warn
from clozeguard.errors import needs_extra
from clozeguard.escapes import printable
from clozeguard.method import PROFILES

_ROUTE_NOTES = {
    "traced": "The classifier was traced, and runs in fp32.",
    "onnx": "The classifier runs as it is. It has no gradient, so words are ranked by occlusion.",
}


def export(
    output: Annotated[Path, typer.Option("--output", "-o", help="The bundle folder to write.")],
    model: Annotated[
        str, typer.Argument(help="The classifier: a Hugging Face name, a folder or an ONNX file.")
    ] = DEFAULT_VICTIM,
    mlm: Annotated[str, typer.Option(help="The masked language model.")] = DEFAULT_MLM,
    precision: Annotated[
        str, typer.Option(help="int8 for a CPU, fp16 for a GPU, or fp32.")
    ] = "int8",
    head: Annotated[
        Literal["softmax", "sigmoid"] | None,
        typer.Option(help="How logits become labels. By default, as the model's config says."),
    ] = None,
    threshold: Annotated[
        list[str] | None,
        typer.Option(help="For a sigmoid head: 0.7 for all labels, or toxic=0.7. By default 0.5."),
    ] = None,
    fuse: Annotated[
        bool, typer.Option(help="Without it, even a known family is traced, and is slower.")
    ] = True,
) -> None:
    """Turn a classifier and a masked model into a bundle, checked against PyTorch."""
    thresholds = _parse_thresholds(threshold)
    started = time.monotonic()

    def show_step(step: str) -> None:
        warn(f"[{time.monotonic() - started:3.0f} s] {step}")

    show_step("Starting PyTorch")
    with needs_extra("export"):
        from clozeguard_export.checks.parity import LIMITS
        from clozeguard_export.exporter import export_bundle

    bundle = export_bundle(
        output, model, mlm, precision, show_step, head=head, thresholds=thresholds, fuse=fuse
    )
    show_step("Done")

    out, victim = console(), bundle.manifest.victim
    out.print("Parity with " + ("the originals" if victim.route == "onnx" else "PyTorch"))
    for name, figure in bundle.manifest.parity.items():
        limit = LIMITS[name]
        out.print(f"  {limit.meaning:<38}{figure:<10.3g}({limit.describe(precision)})")
    out.print("Fused nodes")
    for graph, counts in bundle.manifest.fused_nodes.items():
        listed = ", ".join(f"{count} {name}" for name, count in counts.items())
        out.print(f"  {graph:<15}{listed or 'none'}")
    out.print(printable(_describe_head(victim)))
    if victim.route in _ROUTE_NOTES:
        out.print(_ROUTE_NOTES[victim.route])
    if victim.batching == "single":
        out.print("Texts in a batch change each other's logits, so each will run alone.")
    out.print(printable(f"Wrote {output} in {precision}."))
    if profiles := [name for name in PROFILES if load_calibration(bundle, PROFILES[name])]:
        out.print(f"It is calibrated for: {', '.join(profiles)}.")
    else:
        out.print("It gives scores, but no verdicts until you run 'clozeguard calibrate'.")


def _parse_thresholds(given: list[str] | None) -> float | dict[str, float] | None:
    if not given:
        return None
    try:
        if len(given) == 1 and "=" not in given[0]:
            return float(given[0])
        return {label: float(value) for label, value in (each.rsplit("=", 1) for each in given)}
    except ValueError:
        raise InputError("Give --threshold as one number, or as LABEL=NUMBER for each.") from None


def _describe_head(victim: VictimSpec) -> str:
    if victim.head == "softmax":
        return f"Head: a softmax over {', '.join(victim.labels)}."
    cuts = zip(victim.labels, victim.thresholds, strict=True)
    return f"Head: a sigmoid, with {', '.join(f'{name} from {cut:g}' for name, cut in cuts)}."
