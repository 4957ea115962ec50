"""From a registry name and its settings to one env, or to many."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any

from ding.envs import BaseEnv
from ding.utils import ENV_REGISTRY
from easydict import EasyDict

from ding_ext.core.errors import ConfigError, describe, suggest
from ding_ext.core.imports import import_module, quiet
from ding_ext.core.protocols import Goal, Task, VectorEnv
from ding_ext.core.randomness import PrivateGlobals
from ding_ext.core.spaces import to_gym
from ding_ext.envs.base import Env
from ding_ext.envs.managed import ManagedEnvs

MAX_PROCESSES = 256


def env_class(name: str, import_names: Iterable[str] = ()) -> type[BaseEnv]:
    for module in import_names:
        import_module(module, "env.import_names")
    if name not in ENV_REGISTRY:
        hint = suggest(name, ENV_REGISTRY)
        raise ConfigError(f"env.type={name} is not registered. {hint} A module of your own goes in env.import_names.")
    return ENV_REGISTRY[name]


def our_envs() -> dict[str, type[Env]]:
    return {name: cls for name, cls in ENV_REGISTRY.items() if isinstance(cls, type) and issubclass(cls, Env)}


def default_settings(cls: type[BaseEnv]) -> dict[str, Any]:
    """The defaults that a foreign env declares in DI-engine's way."""
    defaults = cls.default_config() if hasattr(cls, "default_config") else {}
    return {key: value for key, value in defaults.items() if key != "cfg_type"}


def declared_keys(cls: type[BaseEnv]) -> list[str]:
    return cls.settings_class.dotted_keys() if hasattr(cls, "settings_class") else list(default_settings(cls))


@dataclasses.dataclass(frozen=True)
class EnvFactory:
    cls: type[BaseEnv]
    cfg: Mapping[str, Any]
    subprocess: bool = False

    def make(self) -> BaseEnv:
        return self.cls(EasyDict({**default_settings(self.cls), **self.cfg}))

    def task(self, num_envs: int) -> Task:
        """Builds one env to read its spaces, which also checks its settings."""
        try:
            with PrivateGlobals(0), quiet():
                env = self.make()
                if not isinstance(env, Env):  # many of DI-engine's envs only come alive at the first reset
                    env.seed(0, False)
                    env.reset()
                spaces = to_gym(env.observation_space), to_gym(env.action_space)
                env.close()
        except ConfigError:
            raise
        except Exception as error:
            raise ConfigError(f"{self.cls.__name__} failed to start with these settings. {describe(error)}") from error
        goal = getattr(env, "goal", None)
        return Task(*spaces, num_envs, goal if isinstance(goal, Goal) else None)

    @functools.cached_property
    def uses_twin(self) -> bool:
        allowed = hasattr(self.cls, "make_twin") and not self.subprocess and not self.cfg.get("flatten_obs")
        return allowed and self.make().make_twin(1) is not None

    def batch(self, task: Task) -> VectorEnv:
        """`task.num_envs` envs: the array-native twin if there is one and the settings allow it."""
        if self.uses_twin:
            return self.make().make_twin(task.num_envs)
        if self.subprocess and task.num_envs > MAX_PROCESSES:
            raise ConfigError(f"{task.num_envs} envs in subprocesses exceed the limit of {MAX_PROCESSES}.")
        return ManagedEnvs(self.make, task, self.subprocess, foreign=not issubclass(self.cls, Env))
