"""Some envs, stepped one after the other in one process."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from gym import spaces

from ding_ext.core.conversion import stack_fitted
from ding_ext.core.imports import quiet
from ding_ext.core.randomness import PrivateGlobals
from ding_ext.core.trees import Tree, take
from ding_ext.envs.info import Info, kept
from ding_ext.envs.players import Player


class GroupStep(NamedTuple):
    next_obs: Tree
    reward: np.ndarray
    discount: np.ndarray
    done: np.ndarray
    metrics: list[dict[str, float]]  # of each episode that ended
    first_obs: Tree  # of the episodes that follow those, or None
    infos: list[Info]  # of each env, with only the keys that are read
    seconds: float


class EnvGroup:
    """The envs run on private global generators, since many read or reseed those."""

    def __init__(self, makers: Sequence[Callable[[], Player]], space: spaces.Space, keys: frozenset[str]) -> None:
        self._space, self._keys = space, keys
        self._players = [make() for make in makers]

    def reset(self, seeds: Sequence[int], globals_seed: int) -> Tree:
        self._globals = PrivateGlobals(globals_seed)
        with self._globals, quiet():
            for player, seed in zip(self._players, seeds, strict=True):
                player.seed(seed)
            self._latest = [player.reset() for player in self._players]
        return stack_fitted(self._space, self._latest)

    def reseed(self, seed: int) -> None:
        self._globals = PrivateGlobals(seed % 2**31)
        for index, player in enumerate(self._players):
            player.reseed(seed + index)

    def step(self, actions: Tree, resting: np.ndarray) -> GroupStep:
        """A resting env is not stepped. It repeats its observation, and earns nothing."""
        count, latest = len(self._players), self._latest
        rewards, discounts, dones = [0.0] * count, [1.0] * count, [False] * count
        next_obs, metrics, first_obs = list(latest), [], []
        rows, infos = _rows(actions, count), list[Info]([{}] * count)
        with self._globals:
            began = time.perf_counter()
            for index in np.flatnonzero(~resting).tolist():
                player = self._players[index]
                next_obs[index], rewards[index], discounts[index], dones[index], info = player.step(rows[index])
                latest[index] = next_obs[index]
                if info:
                    infos[index] = kept(info, self._keys)
                if dones[index]:
                    metrics.append(player.episode_metrics(info))
                    latest[index] = player.reset()
                    first_obs.append(latest[index])
            seconds = time.perf_counter() - began
        return GroupStep(
            stack_fitted(self._space, next_obs),
            np.array(rewards, float),
            np.array(discounts, np.float32),
            np.array(dones),
            metrics,
            stack_fitted(self._space, first_obs) if first_obs else None,
            infos,
            seconds,
        )

    def close(self) -> None:
        for player in self._players:
            player.env.close()


def _rows(actions: Tree, count: int) -> Sequence[Tree]:
    if isinstance(actions, np.ndarray):
        return actions.tolist() if actions.ndim == 1 else list(actions.copy())  # an env may write to its action
    return [take(actions, index) for index in range(count)]
