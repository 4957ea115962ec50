"""Validating a merged tree, for the array loop or for DI-engine's own pipelines."""

import dataclasses
import difflib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ding_ext.core.errors import ConfigError, suggest
from ding_ext.core.protocols import Task, VectorEnv
from ding_ext.core.randomness import derive_seed
from ding_ext.core.settings import unknown_key
from ding_ext.core.spaces import has_action_mask
from ding_ext.envs.base import PIPELINE_KEYS
from ding_ext.envs.factory import EnvFactory, declared_keys, default_settings, env_class
from ding_ext.exploration import resolve_exploration
from ding_ext.policies import POLICIES, Policy
from ding_ext.resolve.overriding import EXPLORATION, apply_overrides
from ding_ext.settings.loading import Source, load_config, plain
from ding_ext.settings.overrides import flatten, get, keep_only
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
    beside = [] if isinstance(source, Mapping) else [Path(source).expanduser().resolve().parent]
    overridden = apply_overrides(tree, overrides or {}, [*beside, Path.cwd()])
    for section in "env", "policy":
        if not isinstance(get(tree, f"{section}.type"), str):
            RunSettings.parse(tree | {"env": {"type": ""}, "policy": {}})  # a misspelt section is the likely cause
            raise ConfigError(f"{section}.type must be a name. `ding-ext list` shows the choices.")
    return (_array_experiment if tree["policy"]["type"] in POLICIES else _stock_experiment)(tree, overridden)


def _array_experiment(tree: dict[str, Any], overridden: dict[str, bool]) -> Experiment:
    for key in overridden.keys() & tree.keys() - RunSettings.model_fields.keys():  # such as n_bits for env.n_bits
        raise ConfigError(unknown_key(key, sorted({*RunSettings.dotted_keys(), *flatten(tree)} - {key})))
    settings = RunSettings.parse(tree | {"env": keep_only(tree["env"], EnvSection.model_fields)})
    if (manager := settings.env_manager.type) not in _MANAGERS:
        raise ConfigError(f"env_manager.type={manager} is not available here. {suggest(manager, _MANAGERS)}")
    envs = _env_factory(tree["env"], settings)
    _check_foreign_keys(envs, overridden)
    task = envs.task(settings.env.collector_env_num)
    if envs.cfg.get("flatten_obs"):
        whole = dataclasses.replace(envs, cfg={**envs.cfg, "flatten_obs": False})
        if has_action_mask(whole.task(1).observation_space):
            raise ConfigError("env.flatten_obs=True would drop this env's action mask. Our learners do not need it.")

    section = dict(tree["policy"])
    name = section.pop("type")
    cls = POLICIES[name]
    if "exploration" in cls.settings_class.model_fields:
        chosen = section.get("exploration")
        default = cls.settings_class.default_exploration(task)
        if chosen is None or (isinstance(chosen, dict) and "path" not in chosen):
            chosen = plain(default) | (chosen or {})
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
    if "rescale_actions" in envs.cfg:  # DI-engine's continuous policies act in [-1, 1], and leave the rest to the env
        envs = dataclasses.replace(envs, cfg={**envs.cfg, "rescale_actions": True})
    if "eval_every" in overridden:
        get(tree, "policy.eval.evaluator", {}).pop("eval_freq", None)
    task = envs.task(settings.env.collector_env_num)
    config = tree | plain(settings) | {"policy": tree["policy"]}
    config["env_manager"] |= tree.get("env_manager", {})
    config["env"] |= {**envs.cfg, **for_stock}
    config = complete_config(config, task, overridden, known=ours + [f"env.{key}" for key in declared_keys(envs.cls)])
    return Experiment(config, settings, envs, task, lambda: StockPolicy(config, task))


def _check_foreign_keys(envs: EnvFactory, overridden: dict[str, bool]) -> None:
    """An env that declares no keys may take any, so there only a near miss of a known key is an error."""
    declared = declared_keys(envs.cls)
    added = [key for key, is_new in overridden.items() if is_new and key.startswith("env.") and key.count(".") == 1]
    written = {f"env.{name}" for name in envs.cfg} - set(added)
    known = [*written, *(f"env.{name}" for name in [*declared, *EnvSection.model_fields])]
    for key in added:
        if key not in known and (declared or difflib.get_close_matches(key, known, cutoff=0.92)):
            raise ConfigError(unknown_key(key, known))


def _env_factory(section: Mapping[str, Any], settings: RunSettings) -> EnvFactory:
    cls, loop_keys = env_class(settings.env.type, settings.env.import_names), set(EnvSection.model_fields)
    if hasattr(cls, "settings_class"):
        # Checked together, so that a misspelt key is compared with the loop's keys and the env's.
        both: Any = type("EnvSection", (cls.settings_class, EnvSection), {})
        section = plain(both.parse(section, "env"))
    own = {key: value for key, value in {**plain(default_settings(cls)), **section}.items() if key not in loop_keys}
    return EnvFactory(cls, own, subprocess="subprocess" in settings.env_manager.type)
