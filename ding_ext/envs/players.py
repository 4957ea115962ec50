"""One env as the loop plays it, whichever library it comes from."""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
from ding.envs import BaseEnv

from ding_ext.core.conversion import action_converter, fit, readable_part
from ding_ext.core.errors import EnvError
from ding_ext.core.protocols import Goal, Interface, Task
from ding_ext.core.randomness import draw_seed
from ding_ext.core.spaces import in_own_dtypes, to_gym
from ding_ext.core.trees import Tree
from ding_ext.envs.base import TRUNCATED, Env
from ding_ext.envs.generators import reseed_generators

Step = tuple[Tree, float, float, bool, dict[str, Any]]  # obs, reward, 0 at a termination or else 1, done, info


class Survey(NamedTuple):
    """What one instance tells about an env."""

    task: Task
    unreadable: list[str]  # the keys of the observation that no network can read
    reward_threshold: float | None = None  # the return at which its authors call it solved


class Player(ABC):
    """It gives the env actions as it expects them, and checks and copies its observations."""

    env: Any

    @property
    def simulator(self) -> Any:
        """The user's own object, below any wrappers. None for our envs."""
        return None if isinstance(self.env, Env) else getattr(self.env, "unwrapped", self.env)

    @abstractmethod
    def survey(self) -> Survey: ...

    @abstractmethod
    def seed(self, seed: int) -> None:
        """Starts a reproducible stream of distinct episodes."""

    def reseed(self, seed: int) -> None:
        """In mid-episode."""
        self.seed(seed)

    @abstractmethod
    def reset(self) -> Tree: ...

    @abstractmethod
    def step(self, action: Tree) -> Step: ...

    def episode_metrics(self, info: dict[str, Any]) -> dict[str, float]:
        """The env's own, of the episode that has just ended with this `info`."""
        return {}

    @abstractmethod
    def enable_render(self) -> None:
        """Called before the first reset of an episode for a video."""


class BaseEnvPlayer(Player):
    """An env that is not ours gets a new seed for every episode, since many replay one episode otherwise."""

    def __init__(self, env: BaseEnv, ignore: Collection[str] = ()) -> None:
        self.env, self._ignore, self._foreign = env, ignore, not isinstance(env, Env)
        self._space: Any = None  # where observations are not yet as the loop needs them
        self._convert: Callable[[Tree], Tree] | None = None

    def survey(self) -> Survey:
        env = self.env
        if self._foreign:  # many of DI-engine's envs only come alive at the first reset
            env.seed(0, False)
            env.reset()
        observations, unreadable = readable_part(env.observation_space, self._ignore)
        goal, limit = getattr(env, "goal", None), getattr(env, "time_limit", None)
        goal, limit = goal if isinstance(goal, Goal) else None, limit if isinstance(limit, int) else None
        if self._foreign:
            interface, threshold = Interface(in_own_dtypes(env.action_space), discrete_shape=(1,)), None
        else:
            interface, threshold, unreadable = env.interface, env.reward_threshold, env.unreadable_but(self._ignore)
        return Survey(Task(observations, to_gym(env.action_space), 1, goal, limit, interface), unreadable, threshold)

    def seed(self, seed: int) -> None:
        self._seeds = np.random.default_rng(seed)
        if not self._foreign:
            self.env.seed(seed, dynamic_seed=False)

    def reseed(self, seed: int) -> None:
        reseed_generators([self.env], np.random.default_rng(seed))

    def reset(self) -> Tree:
        if not self._foreign:
            obs = self.env.reset()
            if self._ignore:
                self._space = readable_part(self.env.observation_space, self._ignore)[0]
            return obs if self._space is None else fit(self._space, obs)
        reseed_generators([self.env], self._seeds)
        self.env.seed(draw_seed(self._seeds), dynamic_seed=False)
        obs = self.env.reset()
        if self._convert is None:  # DI-engine's Discrete actions have the shape (1,)
            self._convert = action_converter(self.env.action_space, discrete_shape=(1,))
            self._space = readable_part(self.env.observation_space, self._ignore)[0]
        return fit(self._space, obs)

    def step(self, action: Tree) -> Step:
        obs, reward, done, info = self.env.step(action if self._convert is None else self._convert(action))
        if np.size(reward) != 1:
            raise EnvError(f"The env's reward has the shape {np.shape(reward)}, and should be one number.")
        if has_discount := info.get("discount") is not None:
            info = {**info, "discount": np.mean(info["discount"])}
        goes_on = not done or bool(info.get(TRUNCATED, has_discount))  # in dm_env, the last discount tells which end
        obs = obs if self._space is None else fit(self._space, obs)
        return obs, np.asarray(reward).item(), float(goes_on), bool(done), info

    def episode_metrics(self, info: dict[str, Any]) -> dict[str, float]:
        given = {**info.get("episode_info", {}), "return": info.get("eval_episode_return")}
        single = {name: np.asarray(value).item() for name, value in given.items() if np.size(value) == 1}
        return {name: float(value) for name, value in single.items() if isinstance(value, numbers.Real)}

    def enable_render(self) -> None:
        getattr(self.env, "enable_render", lambda: None)()
