"""Validating a tree for the array loop."""

import dataclasses
from collections.abc import Callable
from typing import Any

from ding_ext.core.errors import ConfigError, RunError, describe, suggest
from ding_ext.core.protocols import Task
from ding_ext.core.randomness import PrivateGlobals, derive_seed
from ding_ext.core.settings import unknown_key
from ding_ext.core.spaces import has_action_mask
from ding_ext.envs.factory import EnvFactory
from ding_ext.exploration import resolve_exploration
from ding_ext.policies import Policy, PolicySettings, policy_class
from ding_ext.resolve.envs import check_foreign_keys, env_factory, task_of
from ding_ext.resolve.experiment import Experiment
from ding_ext.resolve.overriding import EXPLORATION
from ding_ext.settings.loading import plain
from ding_ext.settings.overrides import flatten, keep_only
from ding_ext.settings.run import EnvSection, RunSettings

_MANAGERS = "base", "subprocess"


def array_experiment(tree: dict[str, Any], overridden: dict[str, bool], envs: Any = None) -> Experiment:
    settings, envs = run_and_envs(tree, overridden, envs)
    task = task_of(envs, settings.env)
    policy, make_policy = resolve_policy(tree["policy"], task, settings.seed)
    config = plain(settings) | {"env": plain(settings.env) | dict(envs.cfg), "policy": policy}
    return Experiment(config, settings, envs, task, make_policy)


def resolve_policy(given: dict[str, Any], task: Task, seed: int) -> tuple[dict[str, Any], Callable[[], Policy]]:
    """The whole `policy` section, and what builds that policy."""
    section = dict(given)
    name = section.pop("type")
    cls = policy_class(name)
    if cls is None:
        raise ConfigError(f"policy.type={name} does not run in the array loop.")
    if task.limits and not cls.keeps_limits:
        raise ConfigError(f"policy.type={name} cannot keep env.limits. Use batched_ppo or auto.")
    if (default := cls.settings_class.default_exploration(task)) is not None:
        chosen = section.get("exploration") or {}
        pathless = isinstance(chosen, dict) and "path" not in chosen
        section["exploration"] = resolve_exploration(plain(default) | chosen if pathless else chosen, EXPLORATION)
    settings = cls.settings_class.parse(section, "policy")
    return {"type": name, **plain(settings)}, lambda: _build(cls, task, settings, seed)


def run_and_envs(tree: dict[str, Any], overridden: dict[str, bool], envs: Any = None) -> tuple[RunSettings, EnvFactory]:
    """Checks all of the tree but the policy. `envs` stands in for those that `env` would name."""
    for key in overridden.keys() & tree.keys() - RunSettings.model_fields.keys():  # such as n_bits for env.n_bits
        raise ConfigError(unknown_key(key, sorted({*RunSettings.dotted_keys(), *flatten(tree)} - {key})))
    settings = RunSettings.parse(tree | {"env": keep_only(tree["env"], EnvSection.model_fields)})
    if (manager := settings.env_manager.type) not in _MANAGERS:
        raise ConfigError(f"env_manager.type={manager} is not available here. {suggest(manager, _MANAGERS)}")
    if envs is not None:
        return settings, envs
    masks = {"info_mask": not tree["env"].get("flatten_obs")} if settings.env.type == "gymnasium" else {}
    envs = env_factory(masks | tree["env"], settings)
    check_foreign_keys(envs, overridden)
    if envs.cfg.get("flatten_obs"):
        whole = dataclasses.replace(envs, cfg=_unflattened(dict(envs.cfg)))
        if has_action_mask(whole.task(1).observation_space):
            raise ConfigError("env.flatten_obs=True would drop this env's action mask. Our learners do not need it.")
    return settings, envs


def _unflattened(cfg: dict[str, Any]) -> dict[str, Any]:
    return cfg | {key: False for key in ("flatten_obs", "info_mask") if key in cfg}


def _build(cls: type[Policy], task: Task, settings: PolicySettings, run_seed: int) -> Policy:
    seed = derive_seed(run_seed, "policy")
    try:
        with PrivateGlobals(seed % 2**31):  # torch.nn's layers start from the global generator
            policy = cls.build(task, settings, seed)
    except (ConfigError, RunError):
        raise
    except Exception as error:
        raise ConfigError(f"{cls.__name__}(task, settings, seed) failed. {describe(error)}") from error
    policy.task = task
    return policy
