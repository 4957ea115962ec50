"""Discounting by the time that passed, as in a semi-Markov decision process (Bradtke and Duff 1994)."""

import numpy as np

from ding_ext.core.protocols import Transitions
from ding_ext.core.state import Stateful

_STEPS_FOR_THE_UNIT = 1_000  # after which it stands still, so that all of replay has the same one


class Discounting(Stateful):
    """Changes a step's `discount`, which every learner multiplies by its `discount_factor`.

    That factor is for a step of the mean duration, so the env's unit of time does not matter.
    """

    saved = ("_time", "_steps")

    def __init__(self, discount_factor: float = 1.0, cuts_end: bool = False) -> None:
        self._factor, self._cuts_end, self._time, self._steps = discount_factor, cuts_end, 0.0, 0

    def __call__(self, step: Transitions) -> Transitions:
        if self._cuts_end:
            step = step._replace(discount=step.discount * ~step.done)
        if step.duration is None or not 0 < self._factor < 1:
            return step
        if self._steps < _STEPS_FOR_THE_UNIT or not self._time:
            self._time += float(step.duration[step.live].sum())
            self._steps += int(step.live.sum())
        units = step.duration * (self._steps / self._time if self._time else 0.0)
        # A discount of exactly 0 would pass for a termination.
        by_time = np.maximum(self._factor ** (units - 1), 1e-30)
        return step._replace(discount=(step.discount * by_time).astype(np.float32))
