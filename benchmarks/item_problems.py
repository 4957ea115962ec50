"""Three problems of many items, each with a well-set rule. None took part in choosing item_ppo's settings."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces


class Rooms(gymnasium.Env):
    """24 rooms share a boiler that can heat half of them at full power. An hour costs fuel, and cold where occupied.

    A row is a room's temperature, its leak, and the hours at which its use starts and ends. Fuel is dear by day.
    """

    observation_space = spaces.Dict(rooms=spaces.Box(-20, 50, (24, 4)), clock=spaces.Box(-20, 50, (2,)))
    action_space = spaces.Box(0, 1, (24,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.rooms = self.np_random.uniform([14, 0.03, 6, 15], [19, 0.1, 11, 21], (24, 4))
        self.hour, self.outside = 0, self.np_random.uniform(-2, 8)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict]:
        (warmth, leak, opens, closes), hour = self.rooms.T, self.hour % 24
        heat = action * 12 / max(action.sum(), 12)
        warmth += 2.5 * heat - leak * (warmth - self.outside) + self.np_random.normal(0, 0.2, 24)
        cold = (20 - warmth).clip(min=0) * ((opens <= hour) & (hour < closes))
        parts = -heat * (1.5 if 7 <= hour < 22 else 0.8) - 0.5 * cold**2
        self.hour, self.outside = self.hour + 1, self.outside + self.np_random.normal(0, 0.3)
        return self._observe(), parts.sum(), False, self.hour == 72, {"item_rewards": parts}

    def _observe(self) -> dict[str, np.ndarray]:
        return {"rooms": np.float32(self.rooms), "clock": np.float32([self.hour % 24, self.outside])}


def thermostat(obs: Any, target: float = 20.6, ahead: float = 11.0, gain: float = 0.56) -> np.ndarray:
    """Proportional control, from some hours before a room's use."""
    (warmth, _, opens, closes), hour = obs["rooms"].T, obs["clock"][0]
    return np.float32((gain * (target - warmth)).clip(0, 1) * ((opens - ahead <= hour) & (hour < closes)))


class Markdown(gymnasium.Env):
    """40 articles sell for 20 weeks at one of 8 prices, and what is left is worth nothing.

    A row is an article's stock, its demand at the price 0, and the price at which that falls by the factor e.
    """

    observation_space = spaces.Dict(articles=spaces.Box(0, 99, (40, 3)), weeks_left=spaces.Box(0, 20, (1,)))
    action_space, prices = spaces.MultiDiscrete([8] * 40), np.linspace(5, 26, 8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.articles, self.weeks_left = self.np_random.uniform([5, 2, 5], [30, 8, 12], (40, 3)), 20
        self.articles[:, 0] //= 1
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict]:
        (stock, demand, scale), price = self.articles.T, self.prices[action]
        visitors = self.np_random.random((40, 16))  # the same numbers whatever the price
        sold = np.minimum((visitors < (demand * np.exp(-price / scale) / 16)[:, None]).sum(1), stock)
        stock -= sold
        self.weeks_left -= 1
        return self._observe(), (sold * price).sum(), not self.weeks_left, False, {"item_rewards": sold * price}

    def _observe(self) -> dict[str, np.ndarray]:
        return {"articles": np.float32(self.articles), "weeks_left": np.float32([self.weeks_left])}


def run_out(obs: Any, pace: float = 0.86) -> np.ndarray:
    """The price at which the mean demand just clears the stock, and at least that of the highest revenue."""
    stock, demand, scale = obs["articles"].T
    price = scale * np.log(demand * obs["weeks_left"] / (pace * stock.clip(min=0.1))).clip(min=1)
    return abs(price[:, None] - Markdown.prices).argmin(1)


class Charging(gymnasium.Env):
    """Cars come and go, and each hour a car draws 0 to 3 units. The price follows the day, and rises with the load.

    An element is a car's need and its hours left. A unit that it leaves without costs 4. Only the total is given.
    """

    observation_space = spaces.Dict(cars=spaces.Sequence(spaces.Box(0, 20, (2,)), stack=True), hour=spaces.Box(0, 24))
    action_space = spaces.Sequence(spaces.Discrete(4), stack=True)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.cars, self.hour = np.zeros((0, 2)), 0
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict]:
        drawn = np.minimum(action, self.cars[:, 0])
        price = 1 + 0.6 * np.sin(self.hour * np.pi / 12) + 0.02 * drawn.sum()
        cars = self.cars - np.c_[drawn, np.ones(len(drawn))]
        missing = cars[cars[:, 1] == 0, 0].sum()
        arrivals = self.np_random.integers([2, 4], [12, 13], (self.np_random.poisson(2), 2))
        self.cars, self.hour = np.r_[cars[cars[:, 1] > 0], arrivals], self.hour + 1
        return self._observe(), -price * drawn.sum() - 4 * missing, False, self.hour == 72, {}

    def _observe(self) -> dict[str, np.ndarray]:
        return {"cars": np.float32(self.cars), "hour": np.float32([self.hour % 24])}


def evenly(obs: Any) -> np.ndarray:
    """Spreads each car's need over its stay."""
    need, hours = obs["cars"].T
    return np.ceil(need / hours).clip(0, 3).astype(int)
