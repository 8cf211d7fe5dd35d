"""Draws attacks caught against cost from the result files."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from matplotlib.figure import Figure

from clozeguard_bench.scripts import NewFileOption


def plot(
    results: Annotated[Path, typer.Argument(help="The folder of result files.")],
    output: NewFileOption,
) -> None:
    """One point for each profile, and one for the classifier's confidence alone."""

    def read(name: str) -> Any:
        return json.loads((results / f"{name}.json").read_bytes())

    def caught_by(name: str) -> Any:
        return read(f"catches-{name}")["attacks"]["caught"]

    calibrated = read("quality")["calibrated"]
    passes = {arm["name"]: arm["passes"]["mean"] for arm in read("cost-profiles")["arms"]}
    passes |= {arm["name"]: arm["passes"]["mean"] for arm in read("cost-sst2")["arms"]}
    points = [
        ("confidence alone", "int8-confidence", calibrated["caught_by_confidence_alone"]),
        ("guard", "int8-guard", caught_by("guard")),
        ("gradmlmd", "int8-gradmlmd", calibrated["attacks_caught"]),
        ("mlmd", "int8-mlmd", caught_by("mlmd")),
    ]
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for label, arm, caught in points:
        x, y, (low, high) = passes[arm], caught["share"], caught["interval"]
        colour = "tab:red" if label.startswith("guard") else "tab:gray"
        axes.errorbar(x, y, yerr=[[y - low], [high - y]], fmt="o", color=colour, capsize=3)
        axes.annotate(label, (x, y), (8, 0), textcoords="offset points", va="center")
    axes.set(xscale="log", xlim=(0.8, 50), ylim=(0, 1))
    axes.set(xlabel="Mean cost in classifier passes", ylabel="Attacks caught at 5% false alarms")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.savefig(output, dpi=130)
