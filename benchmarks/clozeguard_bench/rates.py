"""Shares, each with its count and its 95% interval."""

from collections.abc import Iterable
from typing import Any

from clozeguard_export.thresholds import wilson_interval


def rate(outcomes: Iterable[bool]) -> dict[str, Any]:
    counted = list(outcomes)
    if not counted:
        return {"share": None, "count": 0, "interval": None}
    share = sum(counted) / len(counted)
    return {"share": share, "count": len(counted), "interval": wilson_interval(share, len(counted))}


def flag_rate(scores: Iterable[float], threshold: float) -> dict[str, Any]:
    return rate(score > threshold for score in scores)
