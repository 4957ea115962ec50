"""Estimates that hold up on a handful of runs (Agarwal et al. 2021)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 2000


class Estimate(NamedTuple):
    """A value and its 95% interval, which one run does not have."""

    value: float
    low: float | None = None
    high: float | None = None


def interquartile_mean(*groups: np.ndarray, axis: int = -1) -> np.ndarray:
    """Without the lowest and the highest quarter, each rounded down to whole runs. Several groups count equally."""
    return np.mean([stats.trim_mean(group, 0.25, axis) for group in groups], axis=0)


def bootstrap_interval(*groups: np.ndarray) -> np.ndarray:
    """[2, ...]: the 95% percentile interval of that mean, resampling the last axis within each group.

    Seeded, so a report is repeatable.
    """
    options = {"n_resamples": RESAMPLES, "batch": 500, "axis": -1, "method": "percentile", "rng": 0}
    return np.array(stats.bootstrap(groups, interquartile_mean, **options).confidence_interval)


def estimate(*groups: Sequence[float]) -> Estimate:
    arrays = [np.asarray(group, float) for group in groups]
    interval = bootstrap_interval(*arrays).tolist() if min(map(len, arrays)) > 1 else []
    return Estimate(float(interquartile_mean(*arrays)), *interval)


def chance_to_beat(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """That a random run of ours scores above a random one of theirs. A tie counts half."""
    return float(stats.mannwhitneyu(ours, theirs, method="asymptotic").statistic) / (len(ours) * len(theirs))


def median_to_solve(costs: Sequence[float | None]) -> float | None:
    """An unsolved run (None) counts as endless, so there is no median unless more than half solved."""
    median = float(np.median([np.inf if cost is None else cost for cost in costs]))
    return median if np.isfinite(median) else None
