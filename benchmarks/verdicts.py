"""How often a gamble with a rare loss is said to beat insuring against it: python -m benchmarks.verdicts"""

import collections
import functools
import tempfile

import gymnasium
import numpy as np
from gymnasium import spaces

import ding_ext
from ding_ext.policies import Policy

SEEDS = range(20)
LOSSES = (2000, 0.001), (400, 0.005)  # and their chances


class Insurance(gymnasium.Env):
    """One step. Insuring costs 1, and gambling 2 on average."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, loss, chance):
        self.loss, self.chance = loss, chance

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        cost = self.loss * (self.np_random.random() < self.chance) if action else 1
        return np.zeros(1, np.float32), -cost, True, False, {}


class Gambler(Policy):
    """The worst that a run can learn, so that only its verdict is measured."""

    def __init__(self, task, settings, seed):
        self.task = task

    def compute_actions(self, obs, state=None):
        return np.ones(len(obs), np.int64), {}

    def for_evaluation(self, seed):
        return self


def insure(obs):
    return 0


def compared(env, seed):
    found = ding_ext.compare([insure, lambda obs: 1], {"seed": seed}, env=env)
    return found.results[1].verdict, found.episodes


def trained(env, seed, **overrides):
    overrides |= {"seed": seed, "policy.type": "benchmarks.verdicts:Gambler", "baseline": "benchmarks.verdicts:insure"}
    with tempfile.TemporaryDirectory() as folder:
        result = ding_ext.train(None, overrides, folder, env=env)
    return result.verdict, result.episodes


if __name__ == "__main__":
    ways = {
        "a run of 20,000 steps": functools.partial(trained, max_env_step=20_000),
        "a run of 2 s": functools.partial(trained, max_seconds=2),
        "compare": compared,
    }
    for name, way in ways.items():
        for loss, chance in LOSSES:
            env = functools.partial(Insurance, loss, chance)
            verdicts, episodes = zip(*(way(env, seed) for seed in SEEDS), strict=True)
            counts = dict(collections.Counter(verdicts))
            print(f"{name}, {loss} at {chance}: {counts}, {np.median(episodes):,.0f} episodes", flush=True)
