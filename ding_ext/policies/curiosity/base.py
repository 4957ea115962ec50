"""What every bonus is: a measure of novelty, which is scaled here."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch

from ding_ext.core.encoding import Encoder, Numbers
from ding_ext.core.errors import RunError
from ding_ext.core.settings import Settings
from ding_ext.core.state import Stateful
from ding_ext.exploration import ConstantSchedule, Schedule
from ding_ext.policies.parts.normalization import ObservationNormalizer

_MEMORY = 20_000  # env steps over which the typical novelty is averaged


class CuriosityParameters(Settings):
    path: str  # module:Class of the bonus
    weight: Schedule = ConstantSchedule(
        initial_value=1.0
    )  # the return of a typical bonus, in spreads of the real return


class Curiosity(Stateful, ABC):
    """A subclass gives `novelty`, in any units. It sees observations only."""

    parameters_class: ClassVar[type[CuriosityParameters]] = CuriosityParameters
    saved: ClassVar[tuple[str, ...]] = ("rng", "steps", "typical", "_scale")
    params: Any  # of its parameters_class, which a subclass says in an annotation

    def __init__(self, params: CuriosityParameters, encoder: Encoder, num_envs: int, rng: np.random.Generator) -> None:
        self.params, self.encoder, self.size, self.num_envs, self.rng = params, encoder, encoder.size, num_envs, rng
        self.real = np.zeros(encoder.size, bool)  # the columns that hold real numbers, not one-hots, bits or pixels
        for segment in encoder.segments:
            self.real[segment.columns] = isinstance(segment, Numbers) and segment.space.dtype.kind == "f"
        self._scale = ObservationNormalizer(np.flatnonzero(self.real), encoder.size)
        self.steps, self.typical = 0, 0.0

    @abstractmethod
    def novelty(self, obs: np.ndarray, next_obs: np.ndarray, done: np.ndarray) -> np.ndarray:
        """[N] >= 0, for reaching `next_obs`. Rows are [N, size] float32: numbers standardised, and pixels in [0, 1]."""

    def end_episodes(self) -> None:
        """The envs were restarted in mid-episode."""

    def bonus(self, rows: np.ndarray, next_rows: np.ndarray, done: np.ndarray) -> np.ndarray:
        """[N], whose recent mean is the weight."""
        self._scale.add(next_rows)
        novelty = np.asarray(self.novelty(self._standardised(rows), self._standardised(next_rows), done), np.float64)
        if novelty.shape != done.shape or not (np.isfinite(novelty) & (novelty >= 0)).all():
            raise RunError(f"{type(self).__name__}.novelty must give one finite number >= 0 for each env.")
        self.steps += len(done)
        self.typical += (float(novelty.mean()) - self.typical) * min(len(done) / min(self.steps, _MEMORY), 1)
        return (self.params.weight.value(self.steps) * novelty / (self.typical or 1)).astype(np.float32)

    def _standardised(self, rows: np.ndarray) -> np.ndarray:
        rows = rows.astype(np.float32)
        rows[:, : self.encoder.pixels] /= 255
        return self._scale(torch.from_numpy(rows)).numpy() if self.real.any() else rows
