"""Validating a merged tree, for the array loop or for DI-engine's own pipelines."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from ding_ext.core.errors import ConfigError, suggest
from ding_ext.core.protocols import Task, VectorEnv
from ding_ext.core.randomness import derive_seed
from ding_ext.envs.base import PIPELINE_KEYS
from ding_ext.envs.factory import EnvFactory, declared_keys, default_settings, env_class
from ding_ext.exploration import resolve_exploration
from ding_ext.policies import POLICIES, Policy
from ding_ext.resolve.overriding import EXPLORATION, apply_overrides
from ding_ext.settings.loading import Source, load_config, plain
from ding_ext.settings.overrides import get, keep_only
from ding_ext.settings.run import EnvSection, RunSettings
from ding_ext.training.loop import Loop, Trainer

_MANAGERS = "base", "subprocess"


@dataclasses.dataclass(frozen=True)
class Experiment:
    config: dict[str, Any]  # the whole resolved tree, as config.yaml holds it
    settings: RunSettings
    envs: EnvFactory
    task: Task
    make_policy: Callable[[], Policy]

    @property
    def is_stock(self) -> bool:
        return self.config["policy"]["type"] not in POLICIES

    def make_trainer(self) -> Trainer:
        policy: Any = self.make_policy()
        if self.is_stock:
            from ding_ext.stock.pipeline import StockTrainer

            return StockTrainer(self.config, policy)
        return Loop(self.envs.batch(self.task), policy, self.settings.seed)

    def evaluation_envs(self, episodes: int) -> VectorEnv:
        cheap = 1024 if self.envs.uses_twin else self.task.num_envs if self.envs.subprocess else 32
        count = min(episodes, self.settings.env.evaluator_env_num or cheap)
        return self.envs.batch(self.task._replace(num_envs=count))


def resolve(source: Source, overrides: Mapping[str, Any] | None = None) -> Experiment:
    tree = load_config(source)
    overridden = apply_overrides(tree, overrides or {})
    for section in "env", "policy":
        if not isinstance(get(tree, f"{section}.type"), str):
            RunSettings.parse(tree | {"env": {"type": ""}, "policy": {}})  # a misspelt section is the likely cause
            raise ConfigError(f"{section}.type must be a name. `ding-ext list` shows the choices.")
    return _array_experiment(tree) if tree["policy"]["type"] in POLICIES else _stock_experiment(tree, overridden)


def _array_experiment(tree: dict[str, Any]) -> Experiment:
    settings = RunSettings.parse(tree | {"env": keep_only(tree["env"], EnvSection.model_fields)})
    if (manager := settings.env_manager.type) not in _MANAGERS:
        raise ConfigError(f"env_manager.type={manager} is not available here. {suggest(manager, _MANAGERS)}")
    envs = _env_factory(tree["env"], settings)
    task = envs.task(settings.env.collector_env_num)

    section = dict(tree["policy"])
    name = section.pop("type")
    cls = POLICIES[name]
    if "exploration" in cls.settings_class.model_fields:
        chosen = section.get("exploration")
        chosen = cls.settings_class.default_exploration(task) if chosen is None else chosen
        section["exploration"] = resolve_exploration(chosen, EXPLORATION)
    policy = cls.settings_class.parse(section, "policy")
    config = plain(settings) | {"env": plain(settings.env) | dict(envs.cfg), "policy": {"type": name, **plain(policy)}}
    return Experiment(
        config, settings, envs, task, lambda: cls.build(task, policy, derive_seed(settings.seed, "policy"))
    )


def _stock_experiment(tree: dict[str, Any], overridden: dict[str, bool]) -> Experiment:
    """A stock config keeps DI-engine's keys, so only ours and the overridden ones are checked."""
    from ding_ext.stock.config import complete_config
    from ding_ext.stock.policy import StockPolicy

    ours = [key for key in RunSettings.dotted_keys() if key != "policy"]
    settings = RunSettings.parse(keep_only(tree, ours) | {"policy": {}})
    for_stock = keep_only(tree["env"], PIPELINE_KEYS - set(EnvSection.model_fields))
    envs = _env_factory(keep_only(tree["env"], set(tree["env"]) - set(for_stock)), settings)
    task = envs.task(settings.env.collector_env_num)
    config = tree | plain(settings) | {"policy": tree["policy"]}
    config["env_manager"] |= tree.get("env_manager", {})
    config["env"] |= {**envs.cfg, **for_stock}
    config = complete_config(config, task, overridden, known=ours + [f"env.{key}" for key in declared_keys(envs.cls)])
    return Experiment(config, settings, envs, task, lambda: StockPolicy(config, task))


def _env_factory(section: Mapping[str, Any], settings: RunSettings) -> EnvFactory:
    cls, loop_keys = env_class(settings.env.type, settings.env.import_names), set(EnvSection.model_fields)
    if hasattr(cls, "settings_class"):
        # Checked together, so that a misspelt key is compared with the loop's keys and the env's.
        both: Any = type("EnvSection", (cls.settings_class, EnvSection), {})
        section = plain(both.parse(section, "env"))
    own = {key: value for key, value in {**plain(default_settings(cls)), **section}.items() if key not in loop_keys}
    return EnvFactory(cls, own, subprocess="subprocess" in settings.env_manager.type)
