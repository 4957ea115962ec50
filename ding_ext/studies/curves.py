"""Learning curves with confidence bands, as numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ding_ext.studies.reading import Run
from ding_ext.studies.statistics import bootstrap_interval, interquartile_mean
from ding_ext.studies.variants import Variant

_POINTS = 150


class Curve(NamedTuple):
    x: np.ndarray  # [P]
    mean: np.ndarray  # [P]
    band: np.ndarray  # [2, P]


class Panel(NamedTuple):
    """One problem against one x axis."""

    title: str
    x: str
    curves: dict[str, Curve]  # by label


def aligned_curves(runs: Sequence[Run], x: str, y: str) -> tuple[np.ndarray, np.ndarray]:
    """A shared grid [P], and each run's figure on it [P, runs]. A run that has stopped keeps its last value."""
    curves = [run.curve(x, y) for run in runs]
    grid = np.linspace(max(xs[0] for xs, _ in curves), max(xs[-1] for xs, _ in curves), _POINTS)
    return grid, np.transpose([np.interp(grid, xs, ys) for xs, ys in curves])


def make_panel(variants: Sequence[Variant], x: str, y: str) -> Panel:
    """Leaves out the runs that never logged `y`."""
    curves = {}
    for variant in variants:
        if runs := [run for run in variant.runs if any(y in row for row in run.metrics)]:
            grid, values = aligned_curves(runs, x, y)
            mean = interquartile_mean(values)
            band = bootstrap_interval(values) if len(runs) > 1 else np.array([mean, mean])
            curves[variant.label] = Curve(grid, mean, band)
    return Panel(variants[0].problem, x, curves)
