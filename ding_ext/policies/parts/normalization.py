"""Running statistics that make a learner indifferent to the units of observations."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ding_ext.core.state import Stateful

_LARGEST_SCORE = 10.0  # standard deviations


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

    `origins` gives each column another that is first subtracted from it, or itself for none. With `least_variance`,
    small columns are not scaled up, and none is clipped.
    """

    def __init__(
        self, columns: np.ndarray, size: int, origins: np.ndarray | None = None, least_variance: float = 0.0
    ) -> None:
        super().__init__(len(columns))
        self._columns, self._size, self._least_variance = columns, size, least_variance
        self._origins = None if origins is None else (origins, (origins != np.arange(size)).astype(np.float32))
        self._tensors: tuple[Tensor, ...] | None = None

    def add(self, rows: np.ndarray) -> None:
        super().add(_relative(rows, *self._origins or ())[:, self._columns])
        self._tensors = None

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._tensors = None

    def __call__(self, rows: Tensor) -> Tensor:
        """rows: [..., size]."""
        if self._tensors is None:
            arrays = *self._table(), *(self._origins or ())
            self._tensors = tuple(torch.from_numpy(array).to(rows.device) for array in arrays)
        mean, deviation, limit, *origins = self._tensors
        return ((_relative(rows, *origins) - mean) / deviation).clamp(-limit, limit)

    def _table(self) -> np.ndarray:
        """[3, size]: each column's mean, its deviation, and the largest score."""
        table = np.repeat(np.array([[0], [1], [np.inf]], np.float32), self._size, axis=1)
        table[0, self._columns] = self.mean
        # The floor is float32's own noise, so a constant stays near zero in any units.
        table[1, self._columns] = np.sqrt(self.variance + self._least_variance) + 1e-6 * abs(self.mean) + 1e-12
        table[2, self._columns] = np.inf if self._least_variance else _LARGEST_SCORE
        return table


def _relative(rows: Any, origins: Any = None, used: Any = None) -> Any:
    """For arrays and tensors alike."""
    return rows if origins is None else rows - rows[:, origins] * used
