"""Between our merged tree and DI-engine's pair of configs."""

import importlib
import inspect
from collections.abc import Mapping
from typing import Any

from ding.policy import Policy
from ding.utils import ENV_MANAGER_REGISTRY, MODEL_REGISTRY, POLICY_REGISTRY
from easydict import EasyDict
from gym import spaces

from ding_ext.core.errors import ConfigError, describe, suggest
from ding_ext.core.imports import import_module, quiet
from ding_ext.core.protocols import Task
from ding_ext.core.settings import unknown_key
from ding_ext.exploration import resolve_exploration
from ding_ext.policies import POLICIES
from ding_ext.settings.loading import merge, plain
from ding_ext.settings.overrides import assign, flatten, get

_CREATED = "env_manager", "replay_buffer", "collector", "evaluator"  # whole sections of create_config
_CONTINUOUS_HEADS = {"td3": "regression", "ddpg": "regression", "sac": "reparameterization"}
_DISCRETE_ONLY = "dqn", "explore_dqn", "rainbow", "c51", "qrdqn", "iqn", "fqf", "mdqn", "discrete_sac"
_CHECKED_ELSEWHERE = "policy.exploration", "policy.her", "policy.other.her", "env.kwargs"


def policy_class(section: Mapping[str, Any]) -> Any:
    modules = section.get("import_names", ())
    if isinstance(modules, str):
        raise ConfigError(f"policy.import_names={modules}: DI-engine needs a list, such as [{modules}].")
    for module in modules:
        import_module(module, "policy.import_names")
    name = section["type"]
    if name not in POLICY_REGISTRY or f"{name}_command" not in POLICY_REGISTRY:
        known = {*POLICIES, *(known for known in POLICY_REGISTRY if f"{known}_command" in POLICY_REGISTRY)}
        raise ConfigError(f"policy.type={name} is not a policy. {suggest(name, known)}")
    return POLICY_REGISTRY[name]


def policy_keys(section: Mapping[str, Any]) -> list[str]:
    """The dotted keys that this policy, its model and the workers of its pipeline read."""
    cls = policy_class(section)
    create = {"env_manager": {"type": "base"}, "policy": {"type": section["type"]}}
    keys = [*flatten(_compile({"policy": {}}, create).policy), "collect.n_sample", "random_collect_size"]
    if cls.default_model is not Policy.default_model:
        policy = object.__new__(cls)  # only an instance can name its model, and building one needs the model's keys
        policy._cfg = EasyDict(merge(cls.default_config(), section))
        name, modules = policy.default_model()
        for module in modules:
            importlib.import_module(module)
        keys += [f"model.{parameter}" for parameter in inspect.signature(MODEL_REGISTRY[name]).parameters]
    return keys


def complete_config(
    config: dict[str, Any], task: Task, overridden: Mapping[str, bool], known: list[str]
) -> dict[str, Any]:
    """Checks the keys that overrides added, refuses what the pipeline would ignore, and fills in the shapes."""
    policy, manager = config["policy"], config["env_manager"]["type"]
    if manager not in ENV_MANAGER_REGISTRY:
        raise ConfigError(f"env_manager.type={manager} does not exist. {suggest(manager, ENV_MANAGER_REGISTRY)}")
    keys, defaults = policy_keys(policy), policy_class(policy).default_config()
    _refuse_ignored(policy, keys)
    known = [*known, *(f"policy.{key}" for key in keys), *(f"{name}.type" for name in _CREATED)]
    known += [f"env.manager.{key}" for key in ENV_MANAGER_REGISTRY[manager].default_config()]
    for key, is_new in overridden.items():
        if is_new and key not in known and not key.startswith(_CHECKED_ELSEWHERE):
            raise ConfigError(unknown_key(key, known))
    _check_values(policy, defaults)
    if "exploration" in keys:
        chosen = policy.get("exploration") or defaults.exploration
        policy["exploration"] = plain(resolve_exploration(chosen, "policy.exploration"))
    for key, value in _from_spaces(policy["type"], keys, task).items():
        if f"policy.{key}" in overridden and get(policy, key) != value:
            raise ConfigError(f"policy.{key}={get(policy, key)} does not fit the env, which gives {value}.")
        assign(policy, key, value)
    if not {"n_sample", "n_episode"} & {*defaults.collect, *policy.get("collect", {})}:
        assign(policy, "collect.n_sample", 256 if defaults.on_policy else task.num_envs)
    return config


def _check_values(policy: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    """DI-engine checks none, and would fail late or train nothing."""
    for key, default in flatten(defaults).items():
        if isinstance(default, int | float) and isinstance(value := get(policy, key), str):
            kind = "True or False" if isinstance(default, bool) else "a number"
            raise ConfigError(f"policy.{key}={value!r}: should be {kind}.")
    for key in "learn.batch_size", "learn.update_per_collect", "collect.n_sample":
        if isinstance(count := get(policy, key), int | float) and count < 1:
            raise ConfigError(f"policy.{key}={count}: should be at least 1.")


def _refuse_ignored(policy: Mapping[str, Any], keys: list[str]) -> None:
    for key in "her", "other.her":
        if get(policy, key) is not None:
            raise ConfigError(
                f"policy.{key} cannot be used with {policy['type']}, as DI-engine's pipelines ignore it. "
                "For hindsight replay, use policy.type=batched_dqn or batched_td3 with policy.her."
            )
    if policy.get("exploration") is not None and "exploration" not in keys:
        raise ConfigError(
            f"policy.exploration has no effect on DI-engine's {policy['type']}. "
            "Use policy.type=explore_dqn, or one of batched_dqn, batched_ppo and batched_td3."
        )


def _from_spaces(name: str, keys: list[str], task: Task) -> dict[str, Any]:
    """The policy's settings that follow from the env."""
    observations, actions = task.observation_space, task.action_space
    if not isinstance(observations, spaces.Box):
        raise ConfigError(
            f"DI-engine's models need flat observations, not a {type(observations).__name__}. Set env.flatten_obs=True."
        )
    continuous = isinstance(actions, spaces.Box)
    if not continuous and not isinstance(actions, spaces.Discrete):
        raise ConfigError(
            f"policy.type={name} needs Discrete or Box actions, but this env's are {actions}. "
            "For RecSim, set env.convert_to_discrete_action_space=True."
        )
    if name in (_DISCRETE_ONLY if continuous else _CONTINUOUS_HEADS):
        raise ConfigError(f"policy.type={name} does not work on this env's actions, which are {actions}.")
    if len(observations.shape) == 2:
        raise ConfigError(f"DI-engine's models cannot take the shape {observations.shape}. Set env.flatten_obs=True.")
    found = {
        "model.obs_shape": observations.shape[0] if len(observations.shape) == 1 else list(observations.shape),
        "model.action_shape": actions.shape[0] if continuous else int(actions.n),
    }
    if name in _CONTINUOUS_HEADS:
        found["model.action_space"] = _CONTINUOUS_HEADS[name]
    elif "action_space" in keys and "model.action_space" in keys:
        found["action_space"] = found["model.action_space"] = "continuous" if continuous else "discrete"
    return found


def split_config(config: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """(main_config, create_config)."""
    main = plain(config)
    create = {name: main.pop(name) for name in _CREATED if name in main}
    for name in "env", "policy":
        create[name] = {key: main[name].pop(key) for key in ("type", "import_names") if key in main[name]}
    return main, create


def compiled_policy_config(config: Mapping[str, Any]) -> EasyDict:
    return _compile(*split_config(config)).policy


def _compile(main: Mapping[str, Any], create: Mapping[str, Any]) -> EasyDict:
    with quiet():
        from ding.config import compile_config

        create = merge(create, {"policy": {"type": f"{create['policy']['type']}_command"}})
        try:
            return compile_config(EasyDict(main), create_cfg=EasyDict(create), auto=True, save_cfg=False)
        except Exception as error:
            raise ConfigError(f"DI-engine cannot compile this config. {describe(error)}") from error
