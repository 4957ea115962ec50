"""The median stopping rule (Golovin et al. 2017): a trial ends once it has done worse than most before it.

The bar is fixed when a trial starts, so a worker needs no line back to the search, on Ray either.
"""

import bisect
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ding_ext.studies.reading import Run

_FEWEST_TRIALS = 4  # to take a median of
_GRACE = 0.25  # of the longest trial so far, in which no trial is stopped


class Bar(NamedTuple):
    """From each of `steps` on, the value of `figure` that a trial must have reached at least once."""

    figure: str
    steps: list[float]
    heights: list[float]

    @classmethod
    def set_by(cls, runs: Sequence[Run], figure: str, stop_value: float | None) -> Self | None:
        """A run that has ended keeps its best value. A trial that reaches `stop_value` is never below the bar."""
        curves = [curve for run in runs if (curve := run.curve("env_steps", figure))[0]]
        if len(curves) < _FEWEST_TRIALS:
            return None
        steps = np.unique(np.concatenate([xs for xs, _ in curves]))
        steps = steps[steps >= _GRACE * steps[-1]]
        bests = [np.maximum.accumulate([-math.inf, *ys])[np.searchsorted(xs, steps, "right")] for xs, ys in curves]
        return cls(figure, steps.tolist(), np.median(bests, axis=0).clip(-math.inf, stop_value).tolist())

    def stops(self, rows: Sequence[Mapping[str, Any]]) -> bool:
        """Given a trial's evaluations so far."""
        passed = bisect.bisect_right(self.steps, rows[-1]["env_steps"])
        return passed > 0 and max(row.get(self.figure, 0.0) for row in rows) < self.heights[passed - 1]
