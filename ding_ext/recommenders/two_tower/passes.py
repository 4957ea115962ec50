"""Passes over logged slates, with a share of them set aside to tell when the model is at its best."""

import math

from ding_ext.core.randomness import spawn
from ding_ext.recommenders.two_tower.fitting import Fit, Impressions

_VALIDATION_SHARE, _MOST_VALIDATION_ROWS = 0.1, 50_000
_VALIDATIONS_PER_PASS = 2


class Passes:
    """It has no state of its own: a batch follows from the seed and the number of its update."""

    def __init__(self, fit: Fit, slates: Impressions, batch_size: int, seed: int) -> None:
        self._fit, self._slates, self._batch_size, self._seed = fit, slates, batch_size, seed
        steps, slots = slates.shown.shape
        order = spawn(seed, "validation").permutation(steps)
        aside = min(math.ceil(_VALIDATION_SHARE * steps), _MOST_VALIDATION_ROWS // slots)
        self._validation, self._steps = slates.at(order[:aside]), order[min(aside, steps - 1) :]
        self.updates_per_pass = math.ceil(len(self._steps) / batch_size)
        self._shuffled = -1, self._steps
        fit.calibrate(slates.at(order[: 4 * _MOST_VALIDATION_ROWS // slots]))

    def update(self, done: int) -> dict[str, float]:
        """The update that follows `done` others. Returns its losses."""
        fit, (passes, place) = self._fit, divmod(done, self.updates_per_pass)
        if done == 0:
            fit.validate(self._validation)  # the first weights may be an earlier run's, and hard to beat
        elif place == 0:
            fit.forget()
        if self._shuffled[0] != passes:
            self._shuffled = passes, spawn(self._seed, f"pass {passes}").permutation(self._steps)
        losses = {"loss": fit.step(self._slates.at(self._shuffled[1][place * self._batch_size :][: self._batch_size]))}
        is_early = passes == 0 and (done + 1).bit_count() == 1  # so that a run that is cut short has learned something
        if is_early or (place + 1) * _VALIDATIONS_PER_PASS % self.updates_per_pass < _VALIDATIONS_PER_PASS:
            losses["validation_loss"] = fit.validate(self._validation)
        return losses
