"""Passes over logged slates, with a share of them set aside to tell when the model is at its best."""

import math
import time
from collections.abc import Callable

from ding_ext.core.randomness import spawn
from ding_ext.recommenders.two_tower.fitting import LEARNING_RATE, Fit, Impressions
from ding_ext.recommenders.two_tower.networks import ResponseModel, Shape

_VALIDATION_SHARE, _MOST_VALIDATION_ROWS = 0.1, 50_000
_VALIDATIONS_PER_PASS = 2
_WIDTH, _UPDATES_PER_PASS, _PASSES, _LARGEST_BATCH, _MOST_UPDATES = 16, 10, 2, 1024, 400  # of a quick model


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


def quick_model(
    slates: Impressions,
    shapes: tuple[Shape, Shape],
    seed: int,
    seconds: float = math.inf,
    poll: Callable[[], None] = lambda: None,
) -> ResponseModel:
    """A small one, from a few hundred updates at most."""
    (steps, slots), began = slates.shown.shape, time.perf_counter()
    fit = Fit(*shapes, slots, _WIDTH, LEARNING_RATE, seed)
    passes = Passes(fit, slates, min(max(steps // _UPDATES_PER_PASS, 64), _LARGEST_BATCH), seed)
    for done in range(min(_PASSES * passes.updates_per_pass, _MOST_UPDATES)):
        poll()
        passes.update(done)
        if time.perf_counter() - began > seconds:
            break
    return fit.best
