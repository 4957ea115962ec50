"""From the env's rewards to those that a learner maximises."""

import math
from typing import Literal

import numpy as np

from ding_ext.core.protocols import Transitions
from ding_ext.core.state import Stateful
from ding_ext.policies.parts.normalization import RunningMoments

_LARGEST_RETURN = 10.0  # once it is scaled


class ReturnSpread(RunningMoments):
    """A rare reward has a tiny spread, so it counts as at least a tenth of the largest return (Lee et al. 2025)."""

    saved = ("largest",)

    def __init__(self) -> None:
        super().__init__(1)
        self.largest = np.zeros(())

    def add(self, rows: np.ndarray) -> None:
        super().add(rows[:, None])
        self.largest = np.array(max(self.largest, abs(rows).max()))

    @property
    def value(self) -> float:
        return max(math.sqrt(self.variance[0]), float(self.largest) / _LARGEST_RETURN) if self.largest > 0 else 1.0


class RewardTransform(Stateful):
    """`(reward + shift + bonus) * scale`, over the running size of the returns, of the rewards, of both or neither."""

    saved = ("_open_returns",)

    def __init__(
        self,
        num_envs: int,
        discount: float,
        shift: float = 0.0,
        scale: float = 1.0,
        divide_by: tuple[Literal["returns", "rewards"], ...] = (),
        has_bonus: bool = False,
    ) -> None:
        self._discount, self._shift, self._scale, self._divide_by = discount, shift, scale, divide_by
        self._open_returns = np.zeros(num_envs)  # discounted, of the episodes in progress
        self._returns, self._rewards = ReturnSpread(), RunningMoments(1)
        self.statistics: dict[str, Stateful] = {}  # those in use, which are a part of the weights
        if has_bonus or "returns" in divide_by:
            self.statistics["returns"] = self._returns
        if "rewards" in divide_by:
            self.statistics["reward_size"] = self._rewards

    def __call__(self, reward: np.ndarray, bonus: np.ndarray | None = None) -> np.ndarray:
        """A bonus of 1 at every step is worth one spread of the real return."""
        if bonus is not None:
            reward = reward + max(1 - self._discount, 1e-3) * self._returns.value * bonus
        return (reward + self._shift) * (self._scale * self.factor)

    @property
    def factor(self) -> float:
        """What the running sizes multiply a reward by."""
        factor = 1 / self._returns.value if "returns" in self._divide_by else 1.0
        if "rewards" in self._divide_by:
            factor /= math.sqrt(self._rewards.variance[0] + self._rewards.mean[0] ** 2) or 1.0
        return factor

    def observe(self, step: Transitions) -> None:
        if "returns" in self.statistics:
            returns = self._discount * self._open_returns + step.reward
            self._returns.add(returns)
            self._open_returns = returns * ~step.done
        if "reward_size" in self.statistics:
            self._rewards.add(step.reward[:, None])

    def calibrate(self, rewards: np.ndarray, returns: np.ndarray) -> None:
        """Takes the sizes from a dataset's rewards and its episodes' returns."""
        self._rewards.add(rewards[:, None])
        self._returns.add(returns)

    def end_episodes(self) -> None:
        self._open_returns = np.zeros_like(self._open_returns)
