"""Any `dm_env.Environment` behind the gym 0.25 interface."""

from collections.abc import Mapping
from typing import Any

import gym
import numpy as np
from gym import spaces

from ding_ext.core.conversion import fit
from ding_ext.core.errors import ConfigError
from ding_ext.core.imports import import_extra
from ding_ext.core.spaces import leaf_spaces, ordered_dict_space
from ding_ext.core.trees import Tree, leaves
from ding_ext.envs.base import TRUNCATED, discrete_action

NO_RENDERER = (
    "MuJoCo cannot render here. Install EGL (on Debian or Ubuntu: apt-get install libegl1 libgl1-mesa-dri) "
    "and leave MUJOCO_GL unset, or set it to egl."
)


def spec_to_space(spec: Any, path: str) -> spaces.Space:
    """The gym space of a nest of specs. `path` names it in errors."""
    specs = import_extra("dm_env.specs", "dm")
    if isinstance(spec, Mapping):
        return ordered_dict_space({key: spec_to_space(part, f"{path}[{key!r}]") for key, part in spec.items()})
    if isinstance(spec, list | tuple):
        return spaces.Tuple([spec_to_space(part, f"{path}[{index}]") for index, part in enumerate(spec)])
    if isinstance(spec, specs.DiscreteArray):
        return spaces.Discrete(int(spec.num_values))
    if not isinstance(spec, specs.Array) or spec.dtype.kind not in "fiub":
        raise ConfigError(f"{path} is {spec!r}, which has no equivalent gym space.")
    bounds: Any = (0, 1) if spec.dtype.kind == "b" else (-np.inf, np.inf)
    if isinstance(spec, specs.BoundedArray):
        bounds = spec.minimum, spec.maximum
    elif spec.dtype.kind in "iu":
        bounds = np.iinfo(spec.dtype).min, np.iinfo(spec.dtype).max
    low, high = (np.full(spec.shape, bound, spec.dtype) for bound in bounds)
    return spaces.Box(low, high, spec.shape, spec.dtype)


def _to_spec(spec: Any, value: Any) -> Any:
    """`value` in the containers, dtypes and shapes that the spec demands."""
    if isinstance(spec, Mapping):
        return {key: _to_spec(part, value[key]) for key, part in spec.items()}
    if isinstance(spec, list | tuple):
        parts = [_to_spec(*pair) for pair in zip(spec, value, strict=True)]
        return type(spec)(*parts) if hasattr(spec, "_fields") else type(spec)(parts)
    return np.array(value, spec.dtype).reshape(spec.shape)[()]


class DMEnv(gym.Env):
    """`step` gives (obs, reward, done, info), and `info["discount"]` is the env's discount.

    A last step with discount 0 is a termination; with any other, `info["TimeLimit.truncated"]` is true.
    """

    def __init__(self, dm_env: Any) -> None:
        self.dm_env, self._action_spec = dm_env, dm_env.action_spec()
        self.observation_space = spec_to_space(dm_env.observation_spec(), "observation_spec()")
        self.action_space = spec_to_space(self._action_spec, "action_spec()")
        reward = spec_to_space(dm_env.reward_spec(), "reward_spec()")
        if not isinstance(reward, spaces.Box) or reward.low.size != 1:
            raise ConfigError(f"reward_spec() is {dm_env.reward_spec()!r}, but a gym reward is one number.")
        self.reward_range = float(reward.low.item()), float(reward.high.item())
        timestep = dm_env.control_timestep() if hasattr(dm_env, "control_timestep") else None
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": timestep and 1 / timestep}
        self._obs: Tree = None
        self._running = False

    def seed(self, seed: int | None = None) -> list[int | None]:
        """dm_env defines no seeding, so this reaches the generators that the known libraries expose."""
        self.action_space.seed(seed)
        self.observation_space.seed(seed)
        if callable(getattr(self.dm_env, "seed", None)):
            self.dm_env.seed(seed)
            return [seed]
        # dm_control's suite, its composer, then bsuite, whose reward wrappers hold an env of their own.
        owners = self.dm_env, getattr(self.dm_env, "task", None), getattr(self.dm_env, "raw_env", None)
        found = [getattr(owner, name, None) for owner in owners for name in ("random", "random_state", "_rng")]
        generators = {id(rng): rng for rng in found if isinstance(rng, np.random.RandomState)}
        for index, generator in enumerate(generators.values()):
            generator.seed(seed if seed is None or index == 0 else [seed, index])
        return [seed]

    def reset(self, *, seed: int | None = None, return_info: bool = False, options: Any = None) -> Any:
        if seed is not None:
            self.seed(seed)
        self._obs, self._running = fit(self.observation_space, self.dm_env.reset().observation), True
        return (self._obs, {}) if return_info else self._obs

    def step(self, action: Any) -> tuple[Tree, float, bool, dict[str, Any]]:
        if not self._running:
            raise RuntimeError("No episode is in progress. Call reset() first.")
        if isinstance(self.action_space, spaces.Discrete):
            action = discrete_action(action, self.action_space)
        step = self.dm_env.step(_to_spec(self._action_spec, action))
        self._obs, done = fit(self.observation_space, step.observation), bool(step.last())
        self._running = not done
        discount = float(not done) if step.discount is None else step.discount
        if not isinstance(discount, float):  # a vector or a nest of discounts counts as their mean
            discount = np.mean(np.concatenate([np.ravel(leaf) for leaf in leaves(discount)]))
        reward = 0.0 if step.reward is None else float(np.asarray(step.reward).item())
        return self._obs, reward, done, {"discount": float(discount), TRUNCATED: bool(done and discount > 0)}

    def render(self, mode: str = "rgb_array", **camera: Any) -> np.ndarray:
        """The camera's picture, else the last observation if that is an image. `camera` goes to `physics.render`."""
        if mode != "rgb_array":
            raise ValueError(f"The render mode {mode!r} is not supported. Use 'rgb_array'.")
        if hasattr(self.dm_env, "physics"):
            physics = self.dm_env.physics
            cameras = getattr(getattr(physics, "model", None), "ncam", 1)
            try:
                return np.array(physics.render(**{"camera_id": 0 if cameras else -1} | camera))
            except Exception as error:
                raise ConfigError(f"{NO_RENDERER} It said: {error}") from error
        if self._obs is not None:
            for (_, space), leaf in zip(leaf_spaces(self.observation_space), leaves(self._obs), strict=True):
                if _is_picture(space):
                    return np.broadcast_to(leaf[..., :3], (*leaf.shape[:2], 3)).copy()
        raise ConfigError("Nothing to render: this env has no camera, and its last observation is no uint8 image.")

    def close(self) -> None:
        self.dm_env.close()


def _is_picture(space: spaces.Space) -> bool:
    return space.dtype == np.uint8 and len(space.shape) == 3 and space.shape[2] in (1, 3, 4)
