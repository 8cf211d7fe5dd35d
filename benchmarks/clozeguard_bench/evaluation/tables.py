"""The figures of an evaluation as rows of text, for the terminal and the page."""

from typing import Any

from clozeguard_bench.evaluation.measures import RATES

MISSING = "n/a"
COLUMNS = ["F1", "AUROC", *(f"Caught at {rate:.0%}" for rate in RATES), "Best F1"]
COST_COLUMNS = [f"Typos flagged at {RATES[-1]:.0%}", "Queries", "ms"]


def quality_cells(figures: dict[str, Any], intervals: bool) -> list[str]:
    return [
        *(estimate(figures[name], ".3f", intervals) for name in ("f1", "auroc")),
        *(estimate(figures["caught"][str(rate)], ".0%", intervals) for rate in RATES),
        f"{figures['best_f1']:.3f}",
    ]


def cost_cells(detector: dict[str, Any], intervals: bool) -> list[str]:
    queries, latency = detector["queries"], detector["latency"]
    return [
        estimate(detector["typos_flagged"][str(RATES[-1])], ".0%", intervals),
        f"{sum(queries.values()):.1f}" if queries else MISSING,
        f"{latency['mean_ms']:.0f}" if latency else MISSING,
    ]


def estimate(figure: dict[str, Any] | None, form: str, interval: bool) -> str:
    if figure is None:
        return MISSING
    low, high = figure["interval"]
    return format(figure["value"], form) + (f" ({low:{form}} to {high:{form}})" if interval else "")


def remarks(result: dict[str, Any]) -> list[str]:
    left_out = [
        f"{name}: left out {count} {cause}."
        for name, causes in result["left_out"].items()
        for cause, count in causes.items()
    ]
    return [*left_out, *result["notes"]]
