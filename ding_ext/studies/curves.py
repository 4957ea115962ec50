"""Learning curves with confidence bands, as numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ding_ext.studies.statistics import iqm_with_margins
from ding_ext.studies.variants import Variant

_POINTS = 150


class Curve(NamedTuple):
    x: np.ndarray  # [P]
    iqm: np.ndarray  # [P]
    band: tuple[np.ndarray, np.ndarray]  # each [P]
    seeds: np.ndarray  # [P, seeds]


class Panel(NamedTuple):
    """One problem against one x axis."""

    title: str
    x: str
    curves: dict[str, Curve]  # by label


def make_curve(variant: Variant, x: str, y: str) -> Curve | None:
    """A run that has stopped keeps its last value, and one that never logged `y` is left out."""
    logged = {run.name: curve for run in variant.runs if (curve := run.curve(x, y))[0]}
    if not logged:
        return None
    grid = np.linspace(max(xs[0] for xs, _ in logged.values()), max(xs[-1] for xs, _ in logged.values()), _POINTS)
    aligned = {name: np.interp(grid, *curve) for name, curve in logged.items()}
    seeds = np.transpose(variant.by_seed(lambda run: aligned.get(run.name)))
    iqm, below, above = iqm_with_margins(seeds)
    return Curve(grid, iqm, (iqm - below, iqm + above), seeds)


def make_panel(variants: Sequence[Variant], x: str, y: str) -> Panel:
    curves = {variant.label: curve for variant in variants if (curve := make_curve(variant, x, y))}
    return Panel(variants[0].problem, x, curves)
