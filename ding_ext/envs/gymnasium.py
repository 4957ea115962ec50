"""Any registered Gymnasium task."""

from typing import Any

import gymnasium
import numpy as np
from ding.utils import ENV_REGISTRY
from gym import spaces

from ding_ext.core.errors import ConfigError, describe, suggest
from ding_ext.core.imports import quiet
from ding_ext.core.protocols import Goal, Task, VectorEnv
from ding_ext.core.randomness import draw_seed
from ding_ext.core.settings import Count
from ding_ext.core.spaces import cast, to_gym
from ding_ext.core.trees import Tree
from ding_ext.envs.base import TRUNCATED, Env, EnvSettings
from ding_ext.envs.cartpole import CartPoleArrays


class GymnasiumSettings(EnvSettings):
    env_id: str
    kwargs: dict[str, Any] = {}  # for the env's constructor
    max_episode_steps: Count | None = None  # None keeps the registered time limit
    terminate_on_goal: bool = False  # a goal env without compute_terminated ends its episode on reaching the goal


@ENV_REGISTRY.register("gymnasium")
class GymnasiumEnv(Env):
    settings_class = GymnasiumSettings
    _env: Any

    def make_twin(self, num_envs: int) -> VectorEnv | None:
        s = self.settings
        if s.env_id not in ("CartPole-v0", "CartPole-v1") or s.kwargs or s.max_episode_steps:
            return None
        with quiet():
            return CartPoleArrays(Task(self.observation_space, self.action_space, num_envs), s.env_id)

    def enable_render(self) -> None:
        if "rgb_array" not in self._env.metadata.get("render_modes", ()):
            raise NotImplementedError
        self._env.close()
        self._env = self._make(render_mode="rgb_array")
        self.metadata = {"render_fps": self._env.metadata.get("render_fps")}

    def render(self, mode: str = "rgb_array") -> np.ndarray:
        if self._env.render_mode != "rgb_array":
            raise RuntimeError("Call enable_render() before reset(), since Gymnasium fixes the mode at creation.")
        return self._env.render()

    def close(self) -> None:
        super().close()
        self._env.close()

    def _build(self) -> tuple[spaces.Space, spaces.Space]:
        self._env = self._make()
        self._space, self._actions = to_gym(self._env.observation_space), to_gym(self._env.action_space)
        self._reseed()
        keys = set(self._space.spaces) if isinstance(self._space, spaces.Dict) else set()
        if keys >= {"achieved_goal", "desired_goal"} and self._env.has_wrapper_attr("compute_reward"):
            self.goal = Goal("achieved_goal", "desired_goal", self._score)
        return self._space, self._actions

    def _make(self, **options: Any) -> gymnasium.Env:
        s = self.settings
        try:
            with quiet():
                return gymnasium.make(s.env_id, s.max_episode_steps, disable_env_checker=True, **s.kwargs | options)
        except gymnasium.error.UnregisteredEnv:
            raise ConfigError(
                f"env.env_id={s.env_id} is not registered. {suggest(s.env_id, gymnasium.registry)} "
                "A package that registers it goes in env.import_names."
            ) from None
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise ConfigError(f"env.env_id={s.env_id} cannot be made. {describe(error)}") from error

    def _reseed(self) -> None:
        self._next_seed: int | None = draw_seed(self.rng)

    def _reset(self) -> Tree:
        seed, self._next_seed = self._next_seed, None
        return cast(self._space, self._env.reset(seed=seed)[0])

    def _step(self, action: Any) -> tuple[Tree, float, bool, dict[str, Any]]:
        if not isinstance(action, int):
            action = cast(self._actions, action)
        obs, reward, terminated, truncated, details = self._env.step(action)
        info: dict[str, Any] = {TRUNCATED: bool(truncated and not terminated)}
        if (terminated or truncated) and "is_success" in details:
            info["episode_info"] = {"success": float(details["is_success"])}
        return cast(self._space, obs), reward, terminated or truncated, info

    def _score(self, achieved: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, Any]:
        achieved, desired = (x.reshape(-1, *self._space["desired_goal"].shape) for x in (achieved, desired))
        compute_reward = self._env.get_wrapper_attr("compute_reward")
        reward = compute_reward(achieved, desired, {})
        if self._env.has_wrapper_attr("compute_terminated"):
            return reward, self._env.get_wrapper_attr("compute_terminated")(achieved, desired, {})
        return reward, self.settings.terminate_on_goal and reward >= compute_reward(desired, desired, {})
