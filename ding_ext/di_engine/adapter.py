"""An env as DI-engine's models expect it, in training and in evaluation alike.

They take float32 vectors or channel-first pictures, and give indices from 0 or flat vectors.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gym import spaces

from ding_ext.core.encoding import is_image
from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task

_SMALLEST_PICTURE = 36  # the side that DI-engine's three convolutions need


class Adapter:
    """`obs_shape` and `action_space` are those that the model sees."""

    def __init__(self, task: Task, model_scales_pixels: bool = False) -> None:
        observations, self._actions = task.observation_space, task.action_space
        if not isinstance(observations, spaces.Box):
            kind = type(observations).__name__
            raise ConfigError(f"DI-engine's models need flat observations, not a {kind}. Set env.flatten_obs=True.")
        if len(shape := observations.shape) not in (1, 3):
            raise ConfigError(f"DI-engine's models cannot take the shape {shape}. Set env.flatten_obs=True.")
        pixels = is_image(observations)
        self._scale = np.float32(1 / 255 if pixels and not model_scales_pixels else 1)
        self._channels_last = len(shape) == 3 and shape[2] <= min(shape[0], 16)
        self.obs_shape = (shape[2], *shape[:2]) if self._channels_last else shape
        if len(shape) == 3 and min(self.obs_shape[1:]) < _SMALLEST_PICTURE:
            self.obs_shape = (math.prod(shape),)

        if isinstance(self._actions, spaces.Discrete):
            self.action_space = spaces.Discrete(int(self._actions.n))
        elif isinstance(self._actions, spaces.Box) and self._actions.dtype.kind == "f":
            self.action_space = spaces.Box(self._actions.low.ravel(), self._actions.high.ravel())
        else:
            raise ConfigError(
                f"DI-engine's policies need Discrete actions or a Box of floats, but this env's are {self._actions}. "
                "For RecSim, set env.convert_to_discrete_action_space=True."
            )

    def to_model(self, obs: np.ndarray) -> np.ndarray:
        """From a batch of the env's observations."""
        rows = np.asarray(obs, np.float32) * self._scale
        if self._channels_last:
            rows = rows.transpose(0, 3, 1, 2)
        return np.ascontiguousarray(rows).reshape(len(rows), *self.obs_shape)

    def to_env(self, action: Any) -> np.ndarray:
        """From one action of the model. A Discrete one has shape (1,), as DI-engine's envs expect."""
        if isinstance(self._actions, spaces.Discrete):
            return np.reshape(action, 1) + self._actions.start
        return np.reshape(action, self._actions.shape)


class AdaptedEnv:
    """What the pipeline's env managers hold in place of the env."""

    def __init__(self, adapter: Adapter, cfg: Callable[[], Any]) -> None:
        """A pipeline hands each env its `cfg` unread. Ours is the function that makes the env."""
        self._env, self._adapter = cfg(), adapter
        self.observation_space = spaces.Box(-np.inf, np.inf, adapter.obs_shape)
        self.action_space = adapter.action_space

    def reset(self, **options: Any) -> np.ndarray:
        return self._present(self._env.reset(**options))

    def step(self, action: Any) -> Any:
        timestep = self._env.step(self._adapter.to_env(action))
        return timestep._replace(obs=self._present(timestep.obs))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def _present(self, obs: np.ndarray) -> np.ndarray:
        return self._adapter.to_model(np.asarray(obs)[None])[0]
