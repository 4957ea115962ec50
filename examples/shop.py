"""A shop's stock, and the rule by which it orders today. docs/decisions.md learns a better one."""

from typing import Any

import gymnasium
import numpy as np


class Shop(gymnasium.Env):
    """An order takes three days. A unit on the shelf costs 1 a night, and a lost sale costs 5."""

    observation_space = gymnasium.spaces.Box(0, 100, (3,))  # on the shelf, due tomorrow, due the day after
    action_space = gymnasium.spaces.Discrete(11)  # units to order

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.units, self.day = [8, 4, 4], 0
        return np.array(self.units, np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        shelf, tomorrow, later = self.units
        demand = self.np_random.poisson(4)
        left, lost = max(shelf - demand, 0), max(demand - shelf, 0)
        self.units, self.day = [min(left + tomorrow, 100), later, action], self.day + 1
        return np.array(self.units, np.float32), -(left + 5.0 * lost), False, self.day == 90, {"lost": lost}


def order_up_to(obs: np.ndarray, level: int = 17) -> int:
    """The textbook's rule, at the level that costs this shop least."""
    return int(np.clip(level - obs.sum(), 0, 10))
