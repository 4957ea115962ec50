"""A store whose products share a truck, and the rule by which it orders today. docs/items.md learns a better one."""

from typing import Any

import gymnasium
import numpy as np


class Store(gymnasium.Env):
    """An order takes two days and costs 3. A unit on the shelf costs 0.2 a night, and a lost sale its margin.

    The truck holds 4.5 units for each product. What does not fit goes by courier, at 0.5 a unit.
    """

    def __init__(self, products: int = 50) -> None:
        catalogue = np.random.default_rng(0)
        self.demand, self.margin = catalogue.uniform([1, 1], [7, 6], (products, 2)).T
        # A product's row: on the shelf, due tomorrow, the mean demand, the margin.
        self.observation_space = gymnasium.spaces.Box(0, 60, (products, 4))
        self.action_space = gymnasium.spaces.MultiDiscrete([25] * products)  # units to order

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.shelf, self.due, self.day = self.np_random.poisson(3 * self.demand), 0 * self.demand, 0
        return self._rows(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        left = self.shelf - self.np_random.poisson(self.demand)
        costs = 0.2 * left.clip(min=0) - self.margin * left.clip(max=0) + 3 * (action > 0)
        courier = 0.5 * max(action.sum() - 4.5 * len(action), 0)
        self.shelf, self.due, self.day = (left.clip(min=0) + self.due).clip(max=60), action, self.day + 1
        return self._rows(), -costs.sum() - courier, False, self.day == 90, {"item_rewards": -costs}

    def _rows(self) -> np.ndarray:
        return np.stack([self.shelf, self.due, self.demand, self.margin], 1, dtype=np.float32)


def reorder(obs: np.ndarray, below: float = 3.0, up_to: float = 7.0) -> np.ndarray:
    """The (s, S) rule, in days of demand."""
    position, demand = obs[:, 0] + obs[:, 1], obs[:, 2]
    return np.where(position < below * demand, up_to * demand - position, 0).round().clip(0, 24).astype(int)
