"""Statistics that hold up on a handful of runs."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from ding_ext.core.statistics import Interval, mean_margins

LEVEL = 0.95
FEWEST_TO_COMPARE = 3  # with fewer seeds a side, luck alone wins every pair more than one time in 20


def iqm_with_margins(scores: np.ndarray) -> np.ndarray:
    """scores: [..., seeds]. Returns [3, ...]: the interquartile mean, and its interval's reach below and above it.

    It drops the lowest and the highest quarter, each rounded down. One seed has margins of 0.
    """
    scores, count = np.sort(scores), scores.shape[-1]
    middle = scores[..., count // 4 : count - count // 4]
    iqm, kept = middle.mean(-1), middle.shape[-1]
    if count < 2:
        return np.array([iqm, np.zeros_like(iqm), np.zeros_like(iqm)])
    # Tukey and McLaughlin's margin ignores the dropped runs. Alone it is too narrow where some runs collapse.
    winsorised = scores.clip(middle[..., :1], middle[..., -1:])
    error = winsorised.std(-1) * np.sqrt(count / (kept * (kept - 1)))
    margin = special.stdtrit(kept - 1, (1 + LEVEL) / 2) * error
    return np.array([iqm, *np.maximum(margin, mean_margins(scores, LEVEL))])


def iqm_interval(*groups: Sequence[float]) -> Interval:
    """Several groups count equally, and their margins add as independent errors do."""
    iqms, *margins = np.transpose([iqm_with_margins(np.array(group, float)) for group in groups])
    iqm = float(iqms.mean())
    if min(map(len, groups)) < 2:
        return Interval(iqm)
    below, above = (np.linalg.norm(margins, axis=1) / len(groups)).tolist()
    return Interval(iqm, iqm - below, iqm + above)


def chance_to_beat(ours: Sequence[float], theirs: Sequence[float]) -> float | None:
    """That a random run of ours scores above a random one of theirs. A tie counts half."""
    if min(len(ours), len(theirs)) < FEWEST_TO_COMPARE:
        return None
    return float(np.mean(np.greater.outer(ours, theirs) + np.equal.outer(ours, theirs) / 2))


def median_to_solve(costs: Sequence[float | None]) -> float | None:
    """An unsolved run (None) counts as endless, so there is no median unless more than half solved."""
    median = float(np.median([np.inf if cost is None else cost for cost in costs]))
    return median if np.isfinite(median) else None
