"""Small decision problems whose optimum, rule and learned policy can all be valued exactly.

A state is a few whole numbers, and chance is one of a few shocks, so backward induction visits everything. An
observation is the state and the number of steps taken.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import batch_space
from scipy import stats

Array = np.ndarray
Rule = Callable[[Array], Array]  # from rows of observations to actions


class Problem(ABC):
    sizes: tuple[int, ...]  # how many values each number of the state takes
    start: tuple[int, ...]
    horizon: int
    actions: Array  # the env takes anything between the first and the last if they are floats
    chances: Array  # of each shock

    @abstractmethod
    def move(self, state: Any, step: Any, action: Any, shock: Any) -> tuple[tuple[Any, ...], Any, Any]:
        """The next state, the reward, and whether that ends the episode. Arguments broadcast."""

    @abstractmethod
    def rules(self) -> list[Rule]:
        """The usual rule, with each setting that its user might try."""

    def value(self, rule: Rule | None = None) -> float:
        """The expected return of a rule, or of the optimum."""
        states, worth = np.indices(self.sizes).reshape(len(self.sizes), -1), np.zeros(self.sizes)
        for step in reversed(range(self.horizon)):
            obs = np.c_[states.T, np.full(worth.size, step)].astype(np.float32)
            actions = self.actions[:, None] if rule is None else rule(obs).reshape(-1, 1, 1)
            after, reward, over = self.move(states[..., None, None], step, actions, np.arange(len(self.chances)))
            outcomes = reward + np.where(over, 0, worth[after])
            worth = (outcomes @ self.chances).max(1).reshape(self.sizes)
        return float(worth[self.start])

    @functools.cached_property
    def usual(self) -> Rule:
        return max(self.rules(), key=self.value)

    @functools.cached_property
    def anchors(self) -> tuple[float, float]:
        return self.value(self.usual), self.value()

    def score(self, rule: Rule) -> float:
        """0 for the best of the usual rules, 1 for the optimum."""
        usual, optimum = self.anchors
        return (self.value(rule) - usual) / (optimum - usual)


class Stock(Problem):
    """Lost sales, with orders that take two days. The rule orders up to a level."""

    sizes, start, horizon, actions = (40, 11), (8, 4), 60, np.arange(11)
    chances = np.diff(stats.poisson.cdf(np.arange(15), 4), prepend=0, append=1)

    def move(self, state, step, action, shock):
        left = np.maximum(state[0] - shock, 0)
        return (np.minimum(left + state[1], 39), action), -left - 5.0 * (left + shock - state[0]), False

    def rules(self):
        return [lambda obs, top=top: (top - obs[:, 0] - obs[:, 1]).clip(0, 10).astype(int) for top in range(10, 18)]


class Option(Problem):
    """The right to sell at 100, on a binomial tree with interest. The rule holds it to the end."""

    sizes, start, horizon, actions, chances = (81,), (38,), 40, np.arange(2), np.array([0.48, 0.52])

    def move(self, state, step, action, shock):
        over = (action == 1) | (step == self.horizon - 1)
        payoff = np.maximum(100 - 100 * 1.035 ** (state[0] - 40.0), 0) / (0.52 * 1.035 + 0.48 / 1.035) ** step
        return (np.clip(state[0] + 2 * shock - 1, 0, 80),), over * payoff, over

    def rules(self):
        return [lambda obs: np.zeros(len(obs), int)]


class Storage(Problem):
    """A battery that sells, waits or buys at a daily price with lasting noise. The rule has two thresholds."""

    sizes, start, horizon, actions = (5, 21), (0, 10), 48, np.arange(3)
    chances = stats.binom.pmf(np.arange(9), 8, 0.5)

    def price(self, level, step):
        return 20 + 3 * level + 12 * np.sin(step * math.tau / 24)

    def move(self, state, step, action, shock):
        charge = np.clip(state[0] + action - 1, 0, 4)
        level = np.clip(np.rint(2 + 0.8 * state[1]).astype(int) + shock - 4, 0, 20)
        bought = charge - state[0]
        return (charge, level), -self.price(state[1], step) * (bought + 0.08 * abs(bought)), False

    def rules(self):
        def rule(obs, buy, sell):
            price = self.price(obs[:, 1], obs[:, 2])
            return np.where(obs[:, 2] >= 44, 0, 1 + (price < buy) - (price > sell))

        return [functools.partial(rule, buy=buy, sell=sell) for buy in range(36, 50, 3) for sell in range(52, 66, 3)]


class Seats(Problem):
    """Price 12 seats for 60 callers, who will pay more as the day nears. The rule is one fixed price."""

    sizes, start, horizon, actions = (13,), (12,), 60, np.linspace(0, 400, 401)
    chances = np.full(400, 1 / 400)

    def move(self, state, step, action, shock):
        sold = (state[0] > 0) & (-(40 + step) * np.log((shock + 0.5) / 400) >= action)
        return (state[0] - sold,), sold * action, state[0] - sold == 0

    def rules(self):
        return [lambda obs, price=price: np.full(len(obs), price) for price in range(80, 180, 4)]


class Repairs(Problem):
    """Two parts wear, and a visit to renew either or both has a fixed cost. The rule renews each at a set wear."""

    sizes, start, horizon, actions = (10, 10), (0, 0), 60, np.arange(4)
    chances = np.outer([0.4, 0.4, 0.2], [0.6, 0.3, 0.1]).ravel()

    def move(self, state, step, action, shock):
        first, second = action % 2, action // 2
        wear = np.minimum(state[0] * (1 - first) + shock // 3, 9), np.minimum(state[1] * (1 - second) + shock % 3, 9)
        failed = (wear[0] == 9) | (wear[1] == 9)
        return wear, -(20 * (action > 0) + 6 * (first + second) + 60.0 * failed), False

    def rules(self):
        return [
            lambda obs, a=a, b=b: (obs[:, 0] >= a) + 2 * (obs[:, 1] >= b) for a in range(5, 10) for b in range(5, 10)
        ]


class Queue(Problem):
    """Jobs wait for a machine that runs slowly, fast or flat out, at a rising cost. The rule keeps one speed."""

    sizes, start, horizon, actions = (16,), (2,), 80, np.arange(3)
    chances = np.outer([0.55, 0.35, 0.1], np.full(10, 0.1)).ravel()

    def move(self, state, step, action, shock):
        waiting = np.maximum(state[0] - (shock % 10 < 4 + 3 * action), 0) + shock // 10
        return (np.minimum(waiting, 15),), -(0.5 * waiting + 1.5 * action**2 + 20 * (waiting > 15)), False

    def rules(self):
        return [lambda obs, speed=speed: np.full(len(obs), speed) for speed in range(3)]


class Spares(Problem):
    """Parts that arrive the next day and are dear to lack. Ordering up to a level is within 1% of the optimum."""

    sizes, start, horizon, actions = (20, 9), (5, 3), 60, np.arange(9)
    chances = np.diff(stats.poisson.cdf(np.arange(10), 2.5), prepend=0, append=1)

    def move(self, state, step, action, shock):
        left = np.maximum(state[0] - shock, 0)
        cost = 3.0 * (state[0] - left) + left + 20 * (left + shock - state[0])
        return (np.minimum(left + state[1], 19), action), -cost, False

    def rules(self):
        return [lambda obs, top=top: (top - obs[:, 0] - obs[:, 1]).clip(0, 8).astype(int) for top in range(8, 16)]


class Tickets(Problem):
    """Price 40 tickets for 100 like callers. With so many, one fixed price is within 1% of the optimum."""

    sizes, start, horizon, actions = (41,), (40,), 100, np.linspace(0, 200, 201)
    chances = np.full(200, 1 / 200)

    def move(self, state, step, action, shock):
        sold = (state[0] > 0) & (-50 * np.log((shock + 0.5) / 200) >= action)
        return (state[0] - sold,), sold * action, state[0] - sold == 0

    def rules(self):
        return [lambda obs, price=price: np.full(len(obs), float(price)) for price in range(46, 66)]


PROBLEMS = {kind.__name__.lower(): kind() for kind in (Stock, Option, Storage, Seats, Repairs, Queue, Spares, Tickets)}


def usual(obs: Array, name: str) -> Any:
    """The problem's usual rule at its best setting, for one observation."""
    return PROBLEMS[name].usual(obs[None])[0]


class Simulator(gymnasium.Env):
    def __init__(self, name: str) -> None:
        self.problem = problem = PROBLEMS[name]
        self.observation_space = gymnasium.spaces.Box(0, np.array([*problem.sizes, problem.horizon], np.float32))
        self.action_space = gymnasium.spaces.Discrete(len(problem.actions))
        if problem.actions.dtype.kind == "f":
            self.action_space = gymnasium.spaces.Box(problem.actions[0], problem.actions[-1], (1,))
        self._bounds = problem.chances.cumsum()[:-1]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._state, self._step = self.problem.start, 0
        return np.array([*self._state, 0], np.float32), {}

    def step(self, action):
        shock = self._bounds.searchsorted(self.np_random.random())
        self._state, reward, over = self.problem.move(self._state, self._step, np.asarray(action).item(), shock)
        self._step += 1
        ended = bool(over) or self._step == self.problem.horizon
        return np.array([*self._state, self._step], np.float32), float(reward), ended, False, {}


class BatchSimulator(gymnasium.vector.VectorEnv):
    metadata = {"autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP}

    def __init__(self, name: str, num_envs: int) -> None:
        one, self.problem, self.num_envs = Simulator(name), PROBLEMS[name], num_envs
        self.single_observation_space, self.single_action_space = one.observation_space, one.action_space
        self.observation_space = batch_space(one.observation_space, num_envs)
        self.action_space = batch_space(one.action_space, num_envs)
        self._first, self._bounds = np.array([*self.problem.start, 0]), self.problem.chances.cumsum()[:-1]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._rows, self._ended = np.tile(self._first, (self.num_envs, 1)), np.zeros(self.num_envs, bool)
        return self._rows.astype(np.float32), {}

    def step(self, actions):
        *state, step = self._rows.T
        shocks = self._bounds.searchsorted(self.np_random.random(self.num_envs))
        state, reward, over = self.problem.move(state, step, np.ravel(actions), shocks)
        restarts, self._ended = self._ended, ~self._ended & (over | (step + 1 == self.problem.horizon))
        self._rows = np.where(restarts[:, None], self._first, np.c_[(*state, step + 1)])
        return self._rows.astype(np.float32), reward * ~restarts, self._ended, np.zeros(self.num_envs, bool), {}
