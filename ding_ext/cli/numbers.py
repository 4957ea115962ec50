"""Metrics and their intervals as text."""

import math
from collections.abc import Mapping
from typing import Any

Metrics = Mapping[str, Any]


def number(value: float, width: float | None = None) -> str:
    """With enough digits to show a difference of `width`."""
    if not value or not width or not 1e-4 < abs(value) < 1e12:
        return f"{value:.4g}"
    return f"{value:,.{min(max(1 - math.floor(math.log10(width)), 0), 6)}f}"


def interval(value: float, low: float | None, high: float | None, unit: str = "") -> str:
    if low is None or high is None:
        return f"{value:.4g}{unit}"
    mean, low_end, high_end = (number(each, high - low) + unit for each in (value, low, high))
    return f"{mean} ({low_end} to {high_end})"


def of(metrics: Metrics, name: str, unit: str = "") -> str:
    """A metric with its interval, if it has one."""
    stem = name.removesuffix("_mean")
    return interval(metrics[name], metrics.get(f"{stem}_low"), metrics.get(f"{stem}_high"), unit)


def other_metrics(metrics: Metrics) -> str:
    names = [name for name, value in metrics.items() if name.startswith("eval_") and value is not None]
    ends = {name for name in names if name.endswith(("_low", "_high")) and name.rpartition("_")[0] in names}
    shown = [name for name in names if name not in {*ends, "eval_seconds"} and not name.startswith("eval_return_")]
    labels = ["worst 5%" if name == "eval_worst" else name.removeprefix("eval_").replace("_", " ") for name in shown]
    return ", ".join(f"{label} {of(metrics, name)}" for label, name in zip(labels, shown, strict=True))
