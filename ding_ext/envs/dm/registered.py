"""dm_env factories, dm_control tasks and bsuite ids as registered BaseEnvs."""

import functools
import inspect
import math
import os
from abc import abstractmethod
from types import ModuleType
from typing import Annotated, Any

import numpy as np
from ding.utils import ENV_REGISTRY
from gym import spaces
from pydantic import Field

from ding_ext.core.conversion import action_converter
from ding_ext.core.errors import ConfigError, suggest
from ding_ext.core.imports import import_extra, import_object
from ding_ext.core.randomness import draw_seed
from ding_ext.core.settings import Count
from ding_ext.core.spaces import with_float32
from ding_ext.core.trees import Tree
from ding_ext.envs.base import Env, EnvSettings, TaskName
from ding_ext.envs.dm.adapter import NO_RENDERER, DMEnv
from ding_ext.envs.generators import reseed_generators
from ding_ext.envs.headless import prepare_mujoco_renderer


class _DMBackedEnv(Env):
    """Floats become float32, as DI-engine expects."""

    metadata: dict[str, Any]

    @abstractmethod
    def _load(self, seed: int) -> Any: ...

    def render(self, mode: str = "rgb_array") -> np.ndarray:
        return self._env.render()

    def close(self) -> None:
        super().close()
        self._env.close()

    def _build(self) -> tuple[spaces.Space, spaces.Space]:
        self._env = DMEnv(self._load(draw_seed(self.rng)))
        self.metadata, self.reward_bounds = dict(self._env.metadata), self._env.reward_range
        self._convert = action_converter(self._env.action_space)
        return with_float32(self._env.observation_space), with_float32(self._env.action_space)

    def _reseed(self) -> None:
        self._env.seed(draw_seed(self.rng))

    def _reset(self) -> Tree:
        return self._env.reset()

    def _step(self, action: Any) -> tuple[Tree, float, bool, dict[str, Any]]:
        return self._env.step(self._convert(action))


class DMFactorySettings(EnvSettings):
    factory: TaskName[str]  # "module:function". A parameter named `seed` receives one derived from the run's
    kwargs: dict[str, Any] = {}  # its other arguments


@ENV_REGISTRY.register("dm_env")
class DMFactoryEnv(_DMBackedEnv):
    settings_class = DMFactorySettings
    settings: DMFactorySettings

    def _load(self, seed: int) -> Any:
        interface = import_extra("dm_env", "dm").Environment
        factory = import_object(self.settings.factory, "env.factory")
        seeded = {"seed": seed} if "seed" in inspect.signature(factory).parameters else {}
        env = factory(**seeded | self.settings.kwargs)
        if not isinstance(env, interface):
            raise ConfigError(f"env.factory={self.settings.factory} gave {env!r}, which is no dm_env.Environment.")
        return env

    def _reseed(self) -> None:
        self._env.close()
        self._env = DMEnv(self._load(draw_seed(self.rng)))
        reseed_generators([self._env.dm_env], self.rng.spawn(1)[0])
        super()._reseed()


class BsuiteSettings(EnvSettings):
    bsuite_id: TaskName[str]  # such as catch/0


@ENV_REGISTRY.register("dm_bsuite")
class BsuiteEnv(_DMBackedEnv):
    """The id's `mapping_seed`, which decides the task, is kept. Only the generator of its episodes is reseeded."""

    settings_class = BsuiteSettings
    settings: BsuiteSettings

    def _load(self, seed: int) -> Any:
        name, ids = self.settings.bsuite_id, import_extra("bsuite.sweep", "dm").SETTINGS
        if name not in ids:
            raise ConfigError(f"env.bsuite_id={name} does not exist. {suggest(name, ids)}")
        return import_extra("bsuite", "dm").load(name.partition("/")[0], ids[name])


class DMControlSettings(EnvSettings):
    domain: TaskName[str]  # such as cheetah
    task: TaskName[str]  # such as run
    action_repeat: Count = 1  # simulator steps in an env step, whose rewards are summed
    pixels: bool = False  # observe the camera in place of the state
    image_size: Annotated[int, Field(ge=8, le=480)] = 64  # a picture's side
    frame_stack: Annotated[int, Field(ge=1, le=4)] = 3  # pictures per observation, since one shows no velocity


@functools.cache
def import_suite() -> ModuleType:
    prepare_mujoco_renderer()
    try:
        return import_extra("dm_control.suite", "dm")
    except (ImportError, AttributeError, OSError) as error:
        raise ConfigError(f"{NO_RENDERER} MUJOCO_GL=disable trains without pictures. It said: {error}") from error


@ENV_REGISTRY.register("dm_control")
class DMControlEnv(_DMBackedEnv):
    settings_class = DMControlSettings
    settings: DMControlSettings

    def _load(self, seed: int) -> Any:
        suite, domain, task = import_suite(), self.settings.domain, self.settings.task
        if domain not in suite.TASKS_BY_DOMAIN:
            raise ConfigError(f"env.domain={domain} does not exist. {suggest(domain, suite.TASKS_BY_DOMAIN)}")
        if task not in suite.TASKS_BY_DOMAIN[domain]:
            raise ConfigError(f"env.task={task} is not in {domain}. {suggest(task, suite.TASKS_BY_DOMAIN[domain])}")
        # A constant: lqr draws its dynamics as it loads, and every instance must be the same task.
        return suite.load(domain, task, task_kwargs={"random": 0})

    def _build(self) -> tuple[spaces.Space, spaces.Space]:
        observations, actions = super()._build()
        s = self.settings
        self._reseed()
        limit = getattr(self._env.dm_env, "_step_limit", math.inf)
        self.time_limit = math.ceil(limit / s.action_repeat) if math.isfinite(limit) else None
        self.metadata["render_fps"] /= s.action_repeat
        if s.pixels:
            if os.environ.get("MUJOCO_GL") == "disable":
                raise ConfigError(NO_RENDERER)
            observations = spaces.Box(0, 255, (s.image_size, s.image_size, 3 * s.frame_stack), np.uint8)
        return observations, actions

    def _reset(self) -> Tree:
        self._frames: list[np.ndarray] = []
        return self._observe(super()._reset())

    def _step(self, action: Any) -> tuple[Tree, float, bool, dict[str, Any]]:
        total, discount, action = 0.0, 1.0, self._convert(action)
        for _ in range(self.settings.action_repeat):
            obs, reward, done, info = self._env.step(action)
            total, discount = total + reward, discount * info["discount"]
            if done:
                break
        return self._observe(obs), total, done, info | {"discount": discount}

    def _observe(self, state: Tree) -> Tree:
        s = self.settings
        if not s.pixels:
            return state
        frame = self._env.render(height=s.image_size, width=s.image_size)
        self._frames = [*self._frames[1:], frame] if self._frames else [frame] * s.frame_stack
        return np.concatenate(self._frames, axis=2)
