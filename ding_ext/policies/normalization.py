"""Running statistics that make a learner indifferent to the units of observations and rewards."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ding_ext.core.state import Stateful

_LARGEST_SCORE = 10.0  # standard deviations of an observation, and units of a scaled return


class RunningMoments(Stateful):
    """The mean and the variance of all rows so far."""

    saved: ClassVar[tuple[str, ...]] = ("count", "mean", "variance")

    def __init__(self, size: int) -> None:
        self.count, self.mean, self.variance = np.zeros(()), np.zeros(size), np.ones(size)

    def add(self, rows: np.ndarray) -> None:
        self.count = np.array(self.count + len(rows))
        gaps = rows - self.mean
        self.mean = self.mean + gaps.sum(0) / self.count
        kept = 1 - len(rows) / self.count
        self.variance = np.maximum(kept * self.variance + (gaps * (rows - self.mean)).sum(0) / self.count, 0)


class ObservationNormalizer(RunningMoments):
    """Standardises some columns of encoded rows. The others, such as one-hots and pixels, pass as they are.

    `origins` gives each column another that is first subtracted from it, or itself for none.
    """

    def __init__(self, columns: np.ndarray, size: int, device: torch.device, origins: np.ndarray | None = None) -> None:
        super().__init__(len(columns))
        self._columns, self._size, self._device = columns, size, device
        self._origins = None if origins is None else (origins, (origins != np.arange(size)).astype(np.float32))
        self._origin_tensors = [torch.from_numpy(array).to(device) for array in self._origins or ()]
        self._tensors: tuple[Tensor, ...] | None = None

    def add(self, rows: np.ndarray) -> None:
        super().add(_relative(rows, *self._origins or ())[:, self._columns])
        self._tensors = None

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._tensors = None

    def __call__(self, rows: Tensor) -> Tensor:
        if self._tensors is None:
            table = np.repeat(np.array([[0], [1], [-np.inf], [np.inf]], np.float32), self._size, axis=1)
            table[0, self._columns] = self.mean
            # The floor is float32's own noise, so a constant stays near zero in any units.
            table[1, self._columns] = np.sqrt(self.variance) + 1e-6 * abs(self.mean) + 1e-12
            table[2:, self._columns] = [[-_LARGEST_SCORE], [_LARGEST_SCORE]]
            self._tensors = tuple(torch.from_numpy(row).to(self._device) for row in table)
        mean, deviation, low, high = self._tensors
        return ((_relative(rows, *self._origin_tensors) - mean) / deviation).clamp(low, high)


def _relative(rows: Any, origins: Any = None, used: Any = None) -> Any:
    """For arrays and tensors alike."""
    return rows if origins is None else rows - rows[:, origins] * used


class ReturnNormalizer(RunningMoments):
    """Gives the factor that brings discounted returns to a spread of 1.

    A rare reward has a tiny spread, so the factor also keeps the largest return within 10 (Lee et al. 2025).
    """

    saved = ("largest",)

    def __init__(self) -> None:
        super().__init__(1)
        self.largest = np.zeros(())

    def add(self, rows: np.ndarray) -> None:
        super().add(rows[:, None])
        self.largest = np.array(max(self.largest, abs(rows).max()))

    @property
    def factor(self) -> float:
        spread = max(math.sqrt(self.variance[0]), float(self.largest) / _LARGEST_SCORE)
        return 1 / spread if self.largest > 0 else 1.0
