"""From a registry name and its settings to one env, or to many."""

import contextlib
import copy
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ding.envs import BaseEnv
from ding.utils import ENV_REGISTRY
from easydict import EasyDict
from gym import spaces

from ding_ext.core.conversion import without_huge_bounds
from ding_ext.core.errors import ConfigError, describe, suggest
from ding_ext.core.imports import import_module, import_object, quiet
from ding_ext.core.protocols import Task, VectorEnv
from ding_ext.core.randomness import PrivateGlobals
from ding_ext.envs.base import Env
from ding_ext.envs.copies import Copies, check_no_statistics
from ding_ext.envs.gymnasium.loading import GymnasiumSettings, forms
from ding_ext.envs.gymnasium.registered import GymnasiumEnv
from ding_ext.envs.gymnasium.single import GymnasiumPlayer
from ding_ext.envs.gymnasium.vector import GymnasiumVectorEnv
from ding_ext.envs.managed import ManagedEnvs
from ding_ext.envs.players import BaseEnvPlayer, Player, Survey

MAX_PROCESSES = 256


def env_class(name: str, import_names: Iterable[str] = ()) -> type[BaseEnv]:
    for module in import_names:
        import_module(module, "env.import_names")
    if name in ENV_REGISTRY:
        return ENV_REGISTRY[name]
    if ":" not in name:
        hint = suggest(name, ENV_REGISTRY)
        raise ConfigError(f"env.type={name} is not registered. {hint} A module of your own goes in env.import_names.")
    cls = import_object(name, "env.type")
    if not (isinstance(cls, type) and issubclass(cls, BaseEnv)):
        raise ConfigError(f"env.type={name} must name a subclass of DI-engine's BaseEnv. --env {name} takes any env.")
    return cls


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
    subprocess: bool = False  # a process for each env
    overlap: bool = False  # the envs step outside this process, so that the learner can update meanwhile
    seed: int | None = None  # for what a constructor draws, so that every instance is the same task
    largest_bound: float | None = None  # of an action, from which it counts as none
    ignore: tuple[str, ...] = ()  # keys of the observation
    staggered: bool = False  # each copy skips as many episodes as there are copies before it
    copies: Copies = dataclasses.field(default_factory=Copies, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        """For a spawned process: without the cached survey, whose goal holds a live env."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def make(self) -> BaseEnv:
        return self._built(self.cls, EasyDict({**default_settings(self.cls), **self.cfg}))

    def players(self, count: int, evaluation: bool = False) -> list[Callable[[], Player]]:
        if (settings := self._gymnasium) is not None:
            return [functools.partial(self._adapter, GymnasiumPlayer, settings)] * count
        return [functools.partial(self._play, make) for make in self.makers(count, evaluation)]

    def makers(self, count: int, evaluation: bool = False) -> list[Callable[[], BaseEnv]]:
        """A foreign env may ask for other settings in training than in evaluation, and for each instance."""
        if issubclass(self.cls, Env):
            return [self.make] * count
        cfg = EasyDict({**default_settings(self.cls), **self.cfg}, collector_env_num=count, evaluator_env_num=count)
        role = "evaluator" if evaluation else "collector"
        try:
            each = getattr(self.cls, f"create_{role}_env_cfg")(cfg)
            return [
                functools.partial(self._built, self.cls, EasyDict(each[index % len(each)])) for index in range(count)
            ]
        except Exception as error:
            raise ConfigError(f"{self.cls.__name__}.create_{role}_env_cfg failed. {describe(error)}") from error

    @functools.cached_property
    def survey(self) -> Survey:
        """Builds one env, which also checks its settings."""
        try:
            with PrivateGlobals(0), quiet():
                adapter: Any = self.players(1)[0]() if self.forms[0] else self._vectorised(2)
                survey = adapter.survey()
                adapter.env.close()
        except ConfigError:
            raise
        except (Exception, SystemExit) as error:
            name = self.cfg.get("env_id", self.cls.__name__)
            raise ConfigError(f"{name} failed to start with these settings. {describe(error)}") from error
        actions = without_huge_bounds(survey.task.action_space, self.largest_bound or math.inf)
        interface = survey.task.interface
        # Such an env of DI-engine's declares its real bounds, and stretches [-1, 1] to them itself.
        if isinstance(actions, spaces.Box) and (self.cfg.get("act_scale") or self.cfg.get("use_act_scale")):
            actions, interface = spaces.Box(-1, 1, actions.shape), interface._replace(action_space=None)
        return survey._replace(task=survey.task._replace(action_space=actions, interface=interface))

    @functools.cached_property
    def forms(self) -> tuple[bool, bool]:
        """Whether the env can be made singly, and whether vectorised."""
        if (settings := self._gymnasium) is not None:
            return forms(settings)
        return True, hasattr(self.cls, "make_twin") and self.makers(1)[0]().make_twin(1) is not None

    def task(self, num_envs: int) -> Task:
        return self.survey.task._replace(num_envs=num_envs)

    @functools.cached_property
    def is_vectorised(self) -> bool:
        singly, vectorised = self.forms
        if not singly and (self.subprocess or self.overlap):
            raise ConfigError("A vectorised env steps in this process. Leave env_manager as it is by default.")
        allowed = vectorised and not (self.cfg.get("flatten_obs") or self.subprocess or self.overlap)
        return allowed and (not singly or self._gymnasium is None or self._forms_agree())

    def _forms_agree(self) -> bool:
        """An id's two forms may be two tasks, as ALE's are. The id means the single one."""
        with PrivateGlobals(0), quiet(), contextlib.closing(self._vectorised(2)) as envs:
            return envs.task[:2] == self.survey.task[:2]  # the spaces

    def batch(self, task: Task, evaluation: bool = False) -> VectorEnv:
        """`task.num_envs` envs: the vectorised form if there is one and the settings allow it."""
        if self.ignore and self.is_vectorised and self._gymnasium is None and self.ignore != ("*",):
            raise ConfigError("env.ignore_obs cannot change the observations of this env's vectorised form.")
        if self.is_vectorised:
            envs = self._vectorised(task.num_envs, evaluation)
            envs.task = task
            return envs
        if self.subprocess and task.num_envs > MAX_PROCESSES:
            raise ConfigError(f"{task.num_envs} envs in subprocesses exceed the limit of {MAX_PROCESSES}.")
        processes = 0
        if self.subprocess:
            processes = task.num_envs
        elif self.overlap:
            processes = 2 if evaluation else 1  # the learner's core is free during an evaluation
        players = self.players(task.num_envs, evaluation)
        if self.staggered:
            players = [functools.partial(_after_resets, make, count) for count, make in enumerate(players)]
        return ManagedEnvs(players, task, processes)

    @functools.cached_property
    def _gymnasium(self) -> GymnasiumSettings | None:
        """The settings of an env that the loop takes directly. Those for DI-engine's models need its BaseEnv."""
        direct = self.cls is GymnasiumEnv and not (self.cfg.get("flatten_obs") or self.cfg.get("rescale_actions"))
        return GymnasiumSettings.parse(self.cfg, "env") if direct else None

    def _vectorised(self, count: int, evaluation: bool = False) -> VectorEnv:
        if (settings := self._gymnasium) is not None:
            return self._adapter(GymnasiumVectorEnv, settings, count)
        return self.makers(1, evaluation)[0]().make_twin(count)

    def _play(self, make: Callable[[], BaseEnv]) -> Player:
        env = make()
        if isinstance(env, GymnasiumEnv):
            self._check(env.player.env)
        return BaseEnvPlayer(env, self.ignore)

    def _adapter(self, cls: Callable[..., Any], *arguments: Any) -> Any:
        adapter = self._built(cls, *arguments, self.ignore)
        self._check(adapter.env)
        return adapter

    def _check(self, env: Any) -> None:
        self.copies.check_new(env)
        if self.copies.built > 1:  # the first only gives its spaces, which a stored run may need
            check_no_statistics(env)

    def _built(self, cls: Callable[..., Any], *arguments: Any) -> Any:
        same_task = contextlib.nullcontext() if self.seed is None else PrivateGlobals(self.seed)
        with self.copies.building(), same_task, quiet():
            return cls(*copy.deepcopy(arguments))  # a constructor may consume them


def _after_resets(make: Callable[[], Player], count: int) -> Player:
    player = make()
    with PrivateGlobals(0), quiet():
        player.seed(0)
        for _ in range(count):
            player.reset()
    return player
