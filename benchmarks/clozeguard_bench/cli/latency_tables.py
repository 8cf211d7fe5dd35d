"""A latency result, for people."""

from typing import Any

from rich import box
from rich.table import Table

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


def latency_table(arms: list[dict[str, Any]]) -> Table:
    table = _table(f"One text a call; ratios against {arms[0]['name']}", list(_LATENCY_COLUMNS))
    for arm in arms:
        table.add_row(arm["name"], *(cell.format(**arm) for cell in _LATENCY_COLUMNS.values()))
    return table


def stage_table(arms: list[dict[str, Any]]) -> Table | str:
    staged = {arm["name"]: arm["mean_stage_ms"] for arm in arms if arm["mean_stage_ms"]}
    if not staged:
        return ""
    table = _table("Mean ms in each stage", list(next(iter(staged.values()))))
    for name, stages in staged.items():
        table.add_row(name, *(f"{milliseconds:,.1f}" for milliseconds in stages.values()))
    return table


def _table(title: str, columns: list[str]) -> Table:
    table = Table(title=title, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("Arm", no_wrap=True)
    for column in columns:
        table.add_column(column, justify="right", overflow="fold")
    return table
