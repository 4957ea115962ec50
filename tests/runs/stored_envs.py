"""The envs that the runs of format_3/ name. They must stay as they are."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Stall(gymnasium.Env):
    """Five days of ordering against a random demand."""

    observation_space, action_space = spaces.Box(0, 5, (1,)), spaces.Discrete(6)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return np.float32([0]), {}

    def step(self, action):
        self.day, short = self.day + 1, self.np_random.poisson(2) - action
        return np.float32([self.day]), float(min(short, 0)), self.day == 5, False, {"lost": float(max(short, 0))}


class Buyer(gymnasium.Env):
    """Four times: pick one of up to three prices, and how much to buy at it."""

    observation_space = spaces.Dict(
        day=spaces.Box(0, 4, (1,)), offers=spaces.Sequence(spaces.Box(0, 2, (1,)), stack=True)
    )
    action_space = spaces.Dict(offers=spaces.Discrete(3), amount=spaces.Box(0, 5, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return self.next_offers(), {}

    def next_offers(self):
        self.prices = np.float32(self.np_random.uniform(0, 2, (self.np_random.integers(1, 4), 1)))
        return {"day": np.float32([self.day]), "offers": self.prices}

    def step(self, action):
        profit = float((1 - self.prices[action["offers"], 0]) * action["amount"][0])
        self.day += 1
        return self.next_offers(), profit, self.day == 4, False, {}
