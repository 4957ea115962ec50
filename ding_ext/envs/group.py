"""Some BaseEnvs, stepped one after the other in one process."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from ding.envs import BaseEnv
from gym import spaces

from ding_ext.core.conversion import action_converter, fit, stack_fitted, success_in
from ding_ext.core.errors import EnvError
from ding_ext.core.imports import quiet
from ding_ext.core.randomness import PrivateGlobals, draw_seed, reseed_generators
from ding_ext.core.trees import Tree, take
from ding_ext.envs.base import TRUNCATED, Env


class GroupStep(NamedTuple):
    next_obs: Tree
    reward: np.ndarray
    discount: np.ndarray
    done: np.ndarray
    figures: list[dict[str, float]]  # of each episode that ended
    first_obs: Tree  # of the episodes that follow those, or None


class Player:
    """One env behind the edge: it gets actions as it expects them, and its observations are checked.

    A foreign env gets a new seed for every episode, since many replay one episode otherwise.
    """

    def __init__(self, env: BaseEnv, space: spaces.Space) -> None:
        self.env, self._space, self._foreign = env, space, not isinstance(env, Env)
        self._convert: Callable[[Tree], Tree] | None = None

    def seed(self, seed: int) -> None:
        self._seeds = np.random.default_rng(seed)
        if not self._foreign:
            self.env.seed(seed, dynamic_seed=False)

    def reset(self) -> Tree:
        if not self._foreign:
            return self.env.reset()
        reseed_generators([self.env], self._seeds)
        self.env.seed(draw_seed(self._seeds), dynamic_seed=False)
        obs = fit(self._space, self.env.reset())
        # Many of DI-engine's envs have spaces only after a reset. Their Discrete actions have the shape (1,).
        self._convert = self._convert or action_converter(self.env.action_space, discrete_shape=(1,))
        return obs

    def step(self, action: Tree) -> tuple[Tree, float, bool, dict[str, Any]]:
        if self._convert is None:
            obs, reward, done, info = self.env.step(action)
            return obs, reward[0], done, info
        obs, reward, done, info = self.env.step(self._convert(action))
        if np.size(reward) != 1:
            raise EnvError(f"The env's reward has the shape {np.shape(reward)}, and should be one number.")
        return fit(self._space, obs), np.asarray(reward).item(), bool(done), info


class EnvGroup:
    """The envs run on private global generators, since many read or reseed those."""

    def __init__(self, makers: Sequence[Callable[[], BaseEnv]], space: spaces.Space) -> None:
        self._space, self._players = space, [Player(make(), space) for make in makers]

    def reset(self, seeds: Sequence[int], globals_seed: int) -> Tree:
        self._globals = PrivateGlobals(globals_seed)
        with self._globals, quiet():
            for player, seed in zip(self._players, seeds, strict=True):
                player.seed(seed)
            self._latest = [player.reset() for player in self._players]
        return stack_fitted(self._space, self._latest)

    def step(self, actions: Tree, resting: np.ndarray) -> GroupStep:
        """A resting env is not stepped. It repeats its observation, and pays nothing."""
        count, latest = len(self._players), self._latest
        rewards, discounts, dones = [0.0] * count, [1.0] * count, [False] * count
        next_obs, figures, first_obs = list(latest), [], []
        rows = _rows(actions, count)
        with self._globals:
            for index in np.flatnonzero(~resting).tolist():
                player = self._players[index]
                next_obs[index], rewards[index], dones[index], info = player.step(rows[index])
                latest[index] = next_obs[index]
                if "discount" in info:
                    discounts[index] = float(np.mean(info["discount"]))
                elif dones[index]:
                    discounts[index] = float(bool(info.get(TRUNCATED)))
                if dones[index]:
                    figures.append(_figures(info))
                    latest[index] = player.reset()
                    first_obs.append(latest[index])
        return GroupStep(
            stack_fitted(self._space, next_obs),
            np.array(rewards, np.float32),
            np.array(discounts, np.float32),
            np.array(dones),
            figures,
            stack_fitted(self._space, first_obs) if first_obs else None,
        )

    def close(self) -> None:
        for player in self._players:
            player.env.close()


def _rows(actions: Tree, count: int) -> Sequence[Tree]:
    if isinstance(actions, np.ndarray):
        return actions.tolist() if actions.ndim == 1 else list(actions.copy())  # an env may write to its action
    return [take(actions, index) for index in range(count)]


def _figures(info: dict[str, Any]) -> dict[str, float]:
    given = {"success": success_in(info), **info.get("episode_info", {}), "return": info.get("eval_episode_return")}
    single = {name: np.asarray(value).item() for name, value in given.items() if np.size(value) == 1}
    return {name: float(value) for name, value in single.items() if isinstance(value, numbers.Real)}
