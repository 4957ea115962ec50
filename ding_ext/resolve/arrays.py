"""Validating a tree for the array loop."""

import dataclasses
from typing import Any

from ding_ext.core.errors import ConfigError, suggest
from ding_ext.core.randomness import derive_seed
from ding_ext.core.settings import unknown_key
from ding_ext.core.spaces import has_action_mask
from ding_ext.exploration import resolve_exploration
from ding_ext.policies import POLICIES
from ding_ext.resolve.envs import check_foreign_keys, env_factory
from ding_ext.resolve.experiment import Experiment
from ding_ext.resolve.overriding import EXPLORATION
from ding_ext.settings.loading import plain
from ding_ext.settings.overrides import flatten, keep_only
from ding_ext.settings.run import EnvSection, RunSettings

_MANAGERS = "base", "subprocess"


def array_experiment(tree: dict[str, Any], overridden: dict[str, bool]) -> Experiment:
    for key in overridden.keys() & tree.keys() - RunSettings.model_fields.keys():  # such as n_bits for env.n_bits
        raise ConfigError(unknown_key(key, sorted({*RunSettings.dotted_keys(), *flatten(tree)} - {key})))
    settings = RunSettings.parse(tree | {"env": keep_only(tree["env"], EnvSection.model_fields)})
    if (manager := settings.env_manager.type) not in _MANAGERS:
        raise ConfigError(f"env_manager.type={manager} is not available here. {suggest(manager, _MANAGERS)}")
    envs = env_factory(tree["env"], settings)
    check_foreign_keys(envs, overridden)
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
