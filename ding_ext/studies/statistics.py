"""Estimates that hold up on a handful of runs (Agarwal et al. 2021)."""

from collections.abc import Callable, Sequence

import numpy as np

RESAMPLES = 2000


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Over the last axis, without the lowest and the highest quarter, each rounded down to whole runs."""
    cut = values.shape[-1] // 4
    return np.sort(values)[..., cut : values.shape[-1] - cut].mean(-1)


def bootstrap_interval(values: np.ndarray, statistic: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """[2, ...]: the 95% percentile interval, from resampling the last axis. Seeded, so a report is repeatable."""
    draws = np.random.default_rng(0).integers(values.shape[-1], size=(RESAMPLES, values.shape[-1]))
    rows = [np.percentile(statistic(row[draws]), [2.5, 97.5]) for row in values.reshape(-1, values.shape[-1])]
    return np.transpose(rows).reshape(2, *values.shape[:-1])


def chance_to_beat(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """That a random run of ours scores above a random one of theirs. A tie counts half."""
    a, b = np.asarray(ours)[:, None], np.asarray(theirs)
    return float(np.mean((a > b) + (a == b) / 2))


def median_to_solve(costs: Sequence[float | None]) -> float | None:
    """An unsolved run (None) counts as endless, so there is no median unless more than half solved."""
    median = float(np.median([np.inf if cost is None else cost for cost in costs]))
    return median if np.isfinite(median) else None
