"""`clozeguard export`."""

import time
from pathlib import Path
from typing import Annotated, cast

from typer import Argument, Option

from clozeguard.bundle import load_calibration
from clozeguard.bundle.default import DEFAULT_MLM, DEFAULT_VICTIM
from clozeguard.bundle.heads import HeadType
from clozeguard.bundle.manifest import PairSide, VictimSpec
from clozeguard.cli import console, options, say, warn
from clozeguard.cli.functions import names_a_function
from clozeguard.errors import InputError, needs_extra
from clozeguard.profiles import PROFILES
from clozeguard_export.protect.task import ModelChoices

_ROUTE_NOTES = {
    "traced": "The classifier was traced, and runs in fp32.",
    "onnx": "The classifier runs as it is. It has no gradient, so words are ranked by occlusion.",
}


_EDGE_NOTES = {
    True: "Its labels are those of the int8 model. 'clozeguard protect' counts how many differ.",
    False: "The classifier could not be put into int8 faithfully, so it is kept as it was.",
}


def model_flags(
    mlm: Annotated[
        str | None, Option(help=f"The masked language model, if not {DEFAULT_MLM} or none.")
    ] = None,
    precision: Annotated[str, Option(help="int8 for a CPU, fp16 for a GPU, or fp32.")] = "int8",
    head: Annotated[
        HeadType | None, Option(help="How logits become labels, if not as the config says.")
    ] = None,
    threshold: Annotated[
        list[str] | None, Option(help="For a sigmoid head, if not 0.5: 0.7, or toxic=0.7.")
    ] = None,
    labels: Annotated[str, Option(help="Names for its outputs, in order: ham,spam.")] = "",
    side: Annotated[PairSide | None, Option(help="Of a pair, the text to guard.")] = None,
    max_tokens: Annotated[int | None, Option(help="Cut texts after so many tokens.")] = None,
    edge: Annotated[
        bool | None, Option(help="Keep one int8 copy of the classifier, and no masked model.")
    ] = None,
) -> ModelChoices:
    names = [label.strip() for label in labels.split(",")] if labels else None
    values = mlm, precision, head, _parse_thresholds(threshold), names, side, max_tokens, edge
    return cast(ModelChoices, dict(zip(ModelChoices.__annotations__, values, strict=True)))


@options.with_flags(choices=model_flags)
def export(
    choices: ModelChoices,
    output: Annotated[Path, Option("--output", "-o", help="The bundle folder to write.")],
    model: Annotated[
        str, Argument(help="The classifier: a Hugging Face name, a folder or an ONNX file.")
    ] = DEFAULT_VICTIM,
    fuse: Annotated[
        bool, Option(help="Without it, even a known family is traced, and is slower.")
    ] = True,
    force: Annotated[
        bool, Option("--force", help="Replace a calibrated bundle even with one that is not.")
    ] = False,
) -> None:
    """Turn a classifier and a masked model into a bundle, checked against PyTorch."""
    if names_a_function(model):
        raise InputError("A function has no weights to export. Run 'clozeguard protect' on it.")
    started = time.monotonic()

    def show_step(step: str) -> None:
        warn(f"[{time.monotonic() - started:3.0f} s] {step}")

    show_step("Starting PyTorch")
    with needs_extra("export"):
        from clozeguard_export.convert.checks.parity import LIMITS
        from clozeguard_export.exporter import export_bundle

    bundle = export_bundle(output, model, on_step=show_step, fuse=fuse, force=force, **choices)
    show_step("Done")

    out, victim, precision = console(), bundle.manifest.victim, choices["precision"]
    out.print("Parity with " + ("the originals" if victim.route == "onnx" else "PyTorch"))
    for name, figure in bundle.manifest.parity.items():
        limit = LIMITS[name]
        out.print(f"  {limit.meaning:<38}{figure:<10.3g}({limit.describe(precision)})")
    out.print("Fused nodes")
    for graph, counts in bundle.manifest.fused_nodes.items():
        listed = ", ".join(f"{count} {name}" for name, count in counts.items())
        out.print(f"  {graph:<17} {listed or 'none'}")
    say(_describe_head(victim))
    if bundle.manifest.edge:
        is_int8 = "MatMulIntegerToFloat" in bundle.manifest.fused_nodes[bundle.graph("label").name]
        out.print(_EDGE_NOTES[is_int8])
    elif victim.route == "traced" and bundle.graph("victim") != bundle.graph("label"):
        out.print("The classifier was traced. It gives labels in fp32, and all else in int8.")
    elif victim.route in _ROUTE_NOTES:
        out.print(_ROUTE_NOTES[victim.route])
    if victim.batching == "single":
        out.print("Texts in a batch change each other's logits, so each will run alone.")
    say(f"Wrote {output} in {precision}.")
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
