"""Any Gymnasium task."""

import contextlib
import sys
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from ding.utils import ENV_REGISTRY
from gym import spaces
from pydantic import field_validator

from ding_ext.core.actions import Choices
from ding_ext.core.conversion import action_converter, readable_part, success_in
from ding_ext.core.errors import EnvError
from ding_ext.core.imports import quiet
from ding_ext.core.protocols import Task, VectorEnv
from ding_ext.core.randomness import PrivateGlobals, draw_seed, reseed_generators
from ding_ext.core.settings import Count
from ding_ext.core.spaces import ACTION_MASK, BARE_OBSERVATION, has_action_mask, ordered_dict_space, to_gym
from ding_ext.core.trees import Tree, leaves
from ding_ext.envs.base import TRUNCATED, Env, EnvSettings, OfOneTask, TaskName
from ding_ext.envs.cartpole import CartPoleArrays
from ding_ext.envs.gymnasium_goals import goal_of
from ding_ext.envs.gymnasium_loading import WrapperSettings, is_registered, layers, load_env, wrapped
from ding_ext.envs.headless import prepare_mujoco_renderer
from ding_ext.settings.run import SameProblem

# How the names of such kwargs start. Not `width` and `height`, which may be those of a board.
_OF_RENDERING = "render_", "camera_", "default_camera_config", "visual_options", "max_geom"


class GymnasiumSettings(EnvSettings):
    env_id: TaskName[str]  # a registered id or module:Id; or module:Class or module:function
    kwargs: OfOneTask[dict[str, Any]] = {}  # for the env's constructor
    wrappers: OfOneTask[tuple[WrapperSettings, ...]] = ()  # each module:Class or {path, kwargs}, innermost first
    max_episode_steps: OfOneTask[Count | None] = None  # None keeps the registered time limit
    terminate_on_goal: SameProblem[bool] = False  # says that a goal env without compute_terminated ends at its goal
    info_mask: SameProblem[bool | None] = None  # moves an action_mask from `info` into the observation

    @field_validator("wrappers", mode="before")
    @classmethod
    def _a_name_will_do(cls, wrappers: Any) -> Any:
        listed = wrappers if isinstance(wrappers, list | tuple) else [wrappers]
        return [{"path": wrapper} if isinstance(wrapper, str) else wrapper for wrapper in listed]


@ENV_REGISTRY.register("gymnasium")
class GymnasiumEnv(Env):
    settings_class = GymnasiumSettings
    settings: GymnasiumSettings
    _env: Any

    def make_twin(self, num_envs: int) -> VectorEnv | None:
        s = self.settings
        if s.env_id not in ("CartPole-v0", "CartPole-v1") or s.kwargs or s.max_episode_steps or s.wrappers:
            return None
        with quiet():
            return CartPoleArrays(Task(self.observation_space, self.action_space, num_envs), s.env_id)

    def enable_render(self) -> None:
        if "rgb_array" not in self._env.metadata.get("render_modes", ()):
            raise NotImplementedError
        if "mujoco" in sys.modules:
            prepare_mujoco_renderer()
        self._env.close()
        self._env = self._make(filmed=True)
        self.metadata = {"render_fps": self._env.metadata.get("render_fps")}

    def render(self, mode: str = "rgb_array") -> np.ndarray:
        if self._env.render_mode != "rgb_array":
            raise RuntimeError("Call enable_render() before reset(), since Gymnasium fixes the mode at creation.")
        return self._env.render()

    def close(self) -> None:
        super().close()
        self._env.close()

    def _build(self) -> tuple[spaces.Space, spaces.Space]:
        self._env = env = self._make()
        space, self.left_out = readable_part(env.observation_space)
        actions, self._convert = to_gym(env.action_space), action_converter(env.action_space)
        self.goal = goal_of(env, space, self.settings.terminate_on_goal)
        limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, gymnasium.wrappers.TimeLimit)]
        self.time_limit = min(limits, default=None)
        # A threshold is in the units of the env as it was registered.
        if env.spec is not None and is_registered(self.settings.env_id) and not self._is_altered():
            self.reward_threshold = env.spec.reward_threshold
        self._reads_mask = bool(self.settings.info_mask) and not self.settings.flatten_obs
        self._reads_mask &= Choices.describes(actions) and not has_action_mask(space)
        self._mask_size, self._nested = self._size_of_first_mask(), isinstance(space, spaces.Dict)
        if self._mask_size:
            parts = dict(space.spaces) if self._nested else {BARE_OBSERVATION: space}
            space = ordered_dict_space(parts | {ACTION_MASK: spaces.MultiBinary(self._mask_size)})
        self._success: float | None = None
        self._next_seed: int | None = draw_seed(self.rng)
        return space, actions

    def _make(self, filmed: bool = False) -> gymnasium.Env:
        s = self.settings
        return wrapped(load_env(s.env_id, s.kwargs, s.max_episode_steps, filmed), s.wrappers)

    def _is_altered(self) -> bool:
        s = self.settings
        return bool(s.wrappers or s.max_episode_steps) or any(not name.startswith(_OF_RENDERING) for name in s.kwargs)

    def _size_of_first_mask(self) -> int:
        """No space declares a mask in `info`, so it takes a reset to find one."""
        if self._reads_mask:
            with contextlib.suppress(Exception), PrivateGlobals(0), quiet():  # the first real reset reports a failure
                mask = self._env.reset(seed=0)[1].get(ACTION_MASK)
                return 0 if mask is None else _joined(mask).size
        return 0

    def _reseed(self) -> None:
        self._next_seed = draw_seed(self.rng)
        # `reset(seed=...)` reaches only `np_random`, and only if the env passes it on.
        self._env.unwrapped.np_random = np.random.default_rng(self._next_seed)
        reseed_generators(layers(self._env), np.random.default_rng([self._next_seed, 1]))

    def _reset(self) -> Tree:
        seed, self._next_seed = self._next_seed, None
        if self._success is not None:  # an env that reports success, and says nothing, has had none
            self._success = 0.0
        return self._with_mask(*self._env.reset(seed=seed))

    def _step(self, action: Any) -> tuple[Tree, float, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, details = self._env.step(self._convert(action))
        info: dict[str, Any] = {TRUNCATED: bool(truncated and not terminated)}
        if details and (success := success_in(details)) is not None:
            self._success = success
        if (terminated or truncated) and self._success is not None:
            info["episode_info"] = {"success": self._success}
        return self._with_mask(obs, details), reward, terminated or truncated, info

    def _with_mask(self, obs: Tree, details: Mapping[str, Any]) -> Tree:
        mask = details.get(ACTION_MASK) if self._reads_mask else None
        if self._mask_size:
            mask = np.ones(self._mask_size, np.int8) if mask is None else _joined(mask)
            return {**(obs if self._nested else {BARE_OBSERVATION: obs}), ACTION_MASK: mask}
        if mask is not None:
            raise EnvError(
                "Its info has an action_mask that its first reset lacked. Add that, or set env.info_mask=False."
            )
        return obs


def _joined(mask: Any) -> np.ndarray:
    """Gymnasium gives a MultiDiscrete's mask as a tuple, with an array for each choice."""
    return np.concatenate([np.ravel(part) for part in leaves(mask)]) != 0
