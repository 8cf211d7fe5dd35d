"""The page's charts, each as inline SVG."""

import io
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from sklearn.metrics import roc_curve

from clozeguard_bench.evaluation.scoring import DetectorScores
from clozeguard_bench.evaluation.texts import POOLED

_WIDTH, _COLUMNS = 10.5, 4
_ORIGINAL, _ATTACK = "#0072b2", "#d55e00"


def charts(
    result: dict[str, Any], scored: Mapping[str, DetectorScores]
) -> Iterator[tuple[str, str]]:
    """A title and an image for each."""
    yield "ROC curves, and quality against cost", _svg(_curves_and_cost(result, scored))
    yield "Scores", _svg(_histograms(scored))
    if result["sweeps"]:
        yield "GradMLMD's F1 against r and k", _svg(_sweeps(result["sweeps"]))


def _curves_and_cost(result: dict[str, Any], scored: Mapping[str, DetectorScores]) -> Figure:
    figure = Figure((_WIDTH, 4.6), layout="constrained")
    curves, cost = figure.subplots(1, 2)
    timed = all(each["latency"] for each in result["detectors"].values())
    for place, (name, scores) in enumerate(scored.items()):
        colour = "black" if name == "guard" else colormaps["tab20"](place % 20)
        pairs, figures = scores.pairs[POOLED], result["detectors"][name]
        is_attack = np.repeat([False, True], len(pairs.attacks))
        alarms, caught, _ = roc_curve(is_attack, np.concatenate([pairs.originals, pairs.attacks]))
        marker = "osD^v"[place % 5]
        curves.plot(alarms, caught, color=colour, linewidth=1.2)
        cost.plot([], [], color=colour, marker=marker, label=name.replace("$", r"\$"))
        if timed or figures["queries"]:
            spent = figures["latency"]["mean_ms"] if timed else sum(figures["queries"].values())
            cost.plot(spent, figures["attacks"][POOLED]["auroc"]["value"], marker, color=colour)
            cost.set_xscale("log")
            cost.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            cost.xaxis.set_major_formatter("{x:g}")
            cost.xaxis.set_minor_formatter(NullFormatter())
    curves.set(xlabel="Originals flagged", ylabel="Attacks caught")
    cost.set(
        xlabel=f"{'Milliseconds' if timed else 'Queries'} for an ordinary text", ylabel="AUROC"
    )
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return figure


def _histograms(scored: Mapping[str, DetectorScores]) -> Figure:
    rows = math.ceil(len(scored) / _COLUMNS)
    figure = Figure((_WIDTH, 0.4 + 1.7 * rows), layout="constrained")
    for place, (name, scores) in enumerate(scored.items(), start=1):
        axes, pairs = figure.add_subplot(rows, _COLUMNS, place), scores.pairs[POOLED]
        bins = np.histogram_bin_edges([pairs.originals, pairs.attacks], 20).tolist()
        axes.hist(pairs.originals, bins, color=_ORIGINAL, alpha=0.6, label="Originals")
        axes.hist(pairs.attacks, bins, color=_ATTACK, alpha=0.6, label="Attacks")
        axes.set_title(name, fontsize=10, parse_math=False)
    handles = figure.axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=2, frameon=False)
    return figure


def _sweeps(sweeps: dict[str, Any]) -> Figure:
    figure = Figure((_WIDTH, 3), layout="constrained")
    for axes, name, other in zip(figure.subplots(1, 2, sharey=True), "rk", "kr", strict=True):
        points = sweeps[name]
        settings = [point[name] for point in points]
        axes.plot(settings, [point["best_f1"] for point in points], "o--", label="Best threshold")
        if all(point["f1"] for point in points):
            axes.plot(settings, [point["f1"]["value"] for point in points], "o-", label="Held out")
            low, high = zip(*(point["f1"]["interval"] for point in points), strict=True)
            axes.fill_between(settings, low, high, color="C1", alpha=0.15)
        axes.set(xlabel=f"{name}, at {other} = {points[0][other]}", xticks=settings)
    figure.axes[0].set_ylabel("F1")
    figure.axes[0].legend(frameon=False)
    return figure


def _svg(figure: Figure) -> str:
    drawn = io.StringIO()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(
            drawn, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    return drawn.getvalue()[drawn.getvalue().index("<svg") :]
