"""The median stopping rule (Golovin et al. 2017).

A trial ends once its best score so far is below the median of the earlier trials' running averages at that step.
The medians are fixed when a trial starts, so a worker needs no line back to the search, on Ray either.
"""

import bisect
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ding_ext.studies.reading import Run, logged

_FEWEST_TRIALS = 4  # to take a median of
_GRACE = 0.25  # of the longest trial so far, in which no trial is stopped


class MedianRule(NamedTuple):
    """From each of `steps` on, the value of `metric` that a trial must have reached at least once."""

    metric: str
    steps: list[float]
    medians: list[float]

    @classmethod
    def set_by(cls, runs: Sequence[Run], metric: str, stop_value: float | None) -> Self | None:
        """A run that has ended keeps its last average. A trial that reaches `stop_value` is never stopped."""
        curves = [curve for run in runs if (curve := run.curve("env_steps", metric))[0]]
        if len(curves) < _FEWEST_TRIALS:
            return None
        steps = np.unique(np.concatenate([xs for xs, _ in curves]))
        steps = steps[steps >= _GRACE * steps[-1]]
        averages = [_running_average(ys)[np.searchsorted(xs, steps, "right")] for xs, ys in curves]
        return cls(metric, steps.tolist(), np.median(averages, axis=0).clip(-math.inf, stop_value).tolist())

    def stops(self, rows: Sequence[Mapping[str, Any]]) -> bool:
        """Given a trial's evaluations so far. One that has no score yet goes on."""
        scores = logged(rows, self.metric)
        passed = bisect.bisect_right(self.steps, rows[-1]["env_steps"]) if scores else 0
        return passed > 0 and max(scores) < self.medians[passed - 1]


def _running_average(scores: Sequence[float]) -> np.ndarray:
    """After 0, 1, 2, ... evaluations."""
    return np.append(-math.inf, np.cumsum(scores) / np.arange(1, len(scores) + 1))
