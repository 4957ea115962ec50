"""Discounting by the time that passed, as in a semi-Markov decision process (Bradtke and Duff 1994)."""

import numpy as np

from ding_ext.core.protocols import Transitions
from ding_ext.core.state import Stateful

_STEPS_TO_MEASURE = 1_000  # after which the means stand still, so that all of replay has the same ones


class Discounting(Stateful):
    """Changes a step's `discount`, which every learner multiplies by its `discount_factor`.

    That factor is for a step of the mean duration, so the env's unit of time does not matter. Time is also charged at
    the mean reward (Das et al. 1999). That shifts all values alike, but shows its cost before a critic has learned it.
    """

    saved = ("_steps", "_time", "_earned", "_lost")

    def __init__(self, discount_factor: float = 1.0, cuts_end: bool = False) -> None:
        self._factor, self._cuts_end = discount_factor, cuts_end
        self._steps = self._time = self._earned = self._lost = 0.0

    def __call__(self, step: Transitions) -> Transitions:
        if self._cuts_end:
            step = step._replace(discount=step.discount * ~step.done)
        if step.duration is None or not 0 < self._factor < 1:
            return step
        live = step.live & (self._steps < _STEPS_TO_MEASURE or not self._time)
        self._steps, self._time = self._steps + float(live.sum()), self._time + float(step.duration[live].sum())
        units = step.duration * (self._steps / self._time if self._time else 0.0)
        kept = step.discount * np.maximum(self._factor**units, 1e-30)  # exactly 0 would pass for a termination
        self._earned += float(step.reward[live].sum())
        self._lost += float((1 - kept[live]).sum())
        reward = step.reward - (1 - kept) * (self._earned / self._lost if self._lost else 0.0)
        return step._replace(reward=reward.astype(np.float32), discount=(kept / self._factor).astype(np.float32))
