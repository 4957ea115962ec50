"""Running statistics that make a learner indifferent to the units of observations."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ding_ext.core.encoding import Numbers
from ding_ext.core.state import Stateful
from ding_ext.core.trees import Tree, at_path

_RECENT_BATCHES, _RECENT_FOR_ITEMS = 20, 4  # fewer where each has many more rows
_LARGE = 1e3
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
        # The floor is float32's own noise. A column that never varied taught nothing, so it stays 0 whatever it reads.
        deviation = np.sqrt(self.variance + self._least_variance)
        varied = deviation > (0 if self._least_variance else 1e-7 * abs(self.mean))
        table[1, self._columns] = np.where(varied, deviation + 1e-6 * abs(self.mean), np.inf)
        table[2, self._columns] = np.inf if self._least_variance else _LARGEST_SCORE
        return table


class ValueScale(RunningMoments):
    """The recent mean and spread of a critic's targets, so that it learns numbers around 0 whatever the rewards are.

    For items, the first and the last column are parts of one sum, and share a spread so that the smaller counts less.
    """

    def __init__(self, size: int, for_items: bool = False) -> None:
        super().__init__(size)
        self._tied, self._batches = ([0, -1], _RECENT_FOR_ITEMS) if for_items else ([], _RECENT_BATCHES)

    def add(self, rows: np.ndarray) -> None:
        self.count = np.minimum(self.count, self._batches * len(rows))
        super().add(rows)

    def standardise(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.mean) / self._deviation).astype(np.float32)

    def restore(self, values: np.ndarray) -> np.ndarray:
        return values * self._deviation + self.mean if self.count else 0 * values

    @property
    def _deviation(self) -> np.ndarray:
        deviation = np.sqrt(self.variance) + 1e-6 * abs(self.mean) + 1e-30
        deviation[self._tied] = deviation[self._tied].max(initial=0)
        return deviation


class Origins(Stateful):
    """float32 would lose a small change in a large number. So such numbers are measured from the first one seen."""

    saved = ("values",)

    def __init__(self, segments: list[Numbers]) -> None:
        self._segments, self.values = segments, np.zeros(sum(segment.width for segment in segments))

    def take_from(self, obs: Tree) -> None:
        first = [np.reshape(at_path(obs, segment.path), (-1, segment.width))[0] for segment in self._segments]
        values = np.concatenate(first, dtype=np.float64)
        self.load_state_dict({"values": np.where(abs(values) >= _LARGE, values, 0)})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        ends = np.cumsum([segment.width for segment in self._segments])
        for segment, origin in zip(self._segments, np.split(self.values, ends[:-1]), strict=True):
            segment.origin = origin if origin.any() else None


def _relative(rows: Any, origins: Any = None, used: Any = None) -> Any:
    """For arrays and tensors alike."""
    return rows if origins is None else rows - rows[:, origins] * used
