"""A linear policy: what it reads, how its outputs become actions, and its fit to demonstrations."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from ding_ext.core.encoding import Encoder, Numbers
from ding_ext.core.protocols import Task
from ding_ext.core.spaces import space_map
from ding_ext.core.state import Stateful
from ding_ext.core.trees import Tree
from ding_ext.policies.networks import Adam, Network
from ding_ext.policies.parts.distributions import ClippedGaussian
from ding_ext.policies.parts.hybrid import distribution_for

_RIDGE = 0.05  # on the correlations, so that a direction that hardly varied is not stretched without end
_UPDATES, _LEARNING_RATE, _LOG_STD = 200, 0.2, -2.0  # of a clone
_SPREAD_NEARBY, _CHANGED_NEARBY = 0.25, 0.1  # of its continuous actions' deviation; of its discrete actions


class Features(nn.Module):
    """An encoded row, and for each quantity that stops at 0 whether it has run out, which no line can tell."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        stops = np.zeros(encoder.size, bool)
        for part in encoder.segments:
            if isinstance(part, Numbers) and hasattr(part.space, "low"):
                stops[part.columns] = part.space.low.ravel() == 0
        self._stops, self.outputs = np.flatnonzero(stops), encoder.size + int(stops.sum())

    def forward(self, rows: Tensor) -> Tensor:
        stops = rows.index_select(1, torch.from_numpy(self._stops).to(rows.device))
        return torch.cat([rows, (stops <= 0).float()], 1) if len(self._stops) else rows

    def with_bias(self, rows: np.ndarray) -> np.ndarray:
        """The same in NumPy, and then a 1."""
        features = np.ones((len(rows), self.outputs + 1), np.float32)
        features[:, : rows.shape[1]], features[:, rows.shape[1] : -1] = rows, rows[:, self._stops] <= 0
        return features


class Whitening(Stateful):
    """The recent moments of rows whose last number is 1."""

    saved = ("_recent", "_fresh", "matrix")

    def __init__(self, size: int) -> None:
        self._recent, self._fresh, self.matrix = (np.zeros((size, size)) for _ in range(3))

    def add(self, rows: np.ndarray, weight: float = 1.0) -> None:
        self._fresh = self._fresh + weight * (rows.T @ rows.astype(np.float64))

    def update(self) -> None:
        """`rows @ matrix` is then uncorrelated, with a length of about 1. A number that never varied is left out."""
        fresh, self._fresh = self._fresh / self._fresh[-1, -1], np.zeros_like(self._fresh)
        self._recent = (self._recent + fresh) / 2 if self._recent.any() else fresh
        mean = self._recent[-1, :-1]
        covariance = self._recent[:-1, :-1] - np.outer(mean, mean)
        deviation = np.sqrt(covariance.diagonal().clip(min=0))
        scale = 1 / np.where(deviation > 1e-6 * abs(mean), deviation, np.inf)
        values, vectors = np.linalg.eigh(covariance * np.outer(scale, scale))
        self.matrix = np.eye(len(fresh))
        self.matrix[:-1, :-1] = scale[:, None] * (vectors / np.sqrt(values.clip(min=0) + _RIDGE)) @ vectors.T
        self.matrix[-1, :-1] = -mean @ self.matrix[:-1, :-1]
        self.matrix /= math.sqrt(1 + np.count_nonzero(scale))


class Head:
    """Outputs are those of PPO's distribution, without a Gaussian's spread, and the action is its mode."""

    def __init__(self, task: Task) -> None:
        self._space, self.distribution = task.action_space, distribution_for(task)
        self._is_gaussian = isinstance(self.distribution, ClippedGaussian)
        self.outputs = self.distribution.outputs // (2 if self._is_gaussian else 1)

    def mode(self, output: Tensor, mask: Tensor | None) -> Tree:
        return self.distribution.mode(self._with_spread(output), mask)

    def actions(self, output: Tensor, mask: Tensor | None) -> Tree:
        """As the env takes them."""
        return space_map(lambda leaf, x: x.numpy().astype(leaf.dtype), self._space, self.mode(output, mask))

    def fit(self, features: Tensor, taken: Tensor, mask: Tensor | None) -> Tensor:
        """The weights [features, outputs] under which the actions `taken` are likeliest."""
        clone = Network(nn.ParameterList([torch.zeros(features.shape[1], self.outputs)]))
        optimizer, (weights,) = Adam(clone, 0.0), clone.parameters
        for update in range(_UPDATES):
            optimizer.learning_rate = _LEARNING_RATE * (1 - update / _UPDATES)
            optimizer.minimize(-self.distribution.score(self._with_spread(features @ weights), taken, mask)[0])
        return weights.detach()

    def nearby(self, output: Tensor, mask: Tensor | None, rng: np.random.Generator) -> float:
        """The size of a noise on the outputs that changes the actions a little."""
        if self._is_gaussian:
            return _SPREAD_NEARBY * max(float(output.std(0).mean()), 0.1)
        noise = torch.from_numpy(rng.standard_normal(output.shape, np.float32))
        sizes = np.geomspace(0.1, 100, 30).tolist()
        own, *others = (self.distribution.rows(self.actions(output + size * noise, mask)) for size in [0, *sizes])
        return next(
            (size for size, rows in zip(sizes, others, strict=True) if (rows != own).mean() > _CHANGED_NEARBY), 1
        )

    def _with_spread(self, output: Tensor) -> Tensor:
        return torch.cat([output, torch.full_like(output, _LOG_STD)], 1) if self._is_gaussian else output
