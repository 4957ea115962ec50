"""Between our merged tree and DI-engine's pair of configs."""

import importlib
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ding.policy import Policy
from ding.utils import ENV_MANAGER_REGISTRY, MODEL_REGISTRY, POLICY_REGISTRY
from easydict import EasyDict
from gym import spaces

from ding_ext.core.errors import ConfigError, describe, suggest
from ding_ext.core.imports import import_module, quiet
from ding_ext.core.protocols import Task
from ding_ext.core.settings import unknown_key
from ding_ext.di_engine import explore_dqn, random  # noqa: F401 (they register themselves)
from ding_ext.di_engine.activations import build_activations, describe_activations
from ding_ext.di_engine.adapter import AdaptedEnv, Adapter
from ding_ext.exploration import resolve_exploration
from ding_ext.policies import POLICIES
from ding_ext.settings.loading import plain
from ding_ext.settings.overrides import assign, flatten, get, merge

_CREATED = "env_manager", "replay_buffer", "collector", "evaluator"  # whole sections of create_config
_CONTINUOUS_HEADS = {"td3": "regression", "ddpg": "regression", "d4pg": "regression", "sac": "reparameterization"}
_DISCRETE_ONLY = (
    "dqn", "explore_dqn", "rainbow", "c51", "qrdqn", "iqn", "fqf", "mdqn", "bdq", "dqn_stdim", "r2d2", "r2d2_gtrxl",
    "discrete_sac", "sql", "sqn", "acer",
)  # fmt: skip
_CHECKED_ELSEWHERE = "policy.exploration", "policy.her", "policy.other.her", "policy.model.activation", "env.kwargs"
_CHECKPOINT = "learn.learner.hook.load_ckpt_before_run"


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
    create = {"env": {}, "env_manager": {"type": "base"}, "policy": {"type": section["type"]}}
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
    config["policy"] = describe_activations(config["policy"])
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
    _check_values(policy, defaults, task.num_envs)
    if "exploration" in keys:
        chosen = policy.get("exploration") or defaults.exploration
        policy["exploration"] = plain(resolve_exploration(chosen, "policy.exploration"))
    for key, value in _from_env(policy["type"], keys, adapter_for(config, task), config["env"]).items():
        if f"policy.{key}" in overridden and get(policy, key) != value:
            raise ConfigError(f"policy.{key}={get(policy, key)} does not fit the env, which gives {value}.")
        assign(policy, key, value)
    if not {"n_sample", "n_episode"} & {*defaults.collect, *policy.get("collect", {})}:
        assign(policy, "collect.n_sample", 256 if defaults.on_policy else task.num_envs)
    if checkpoint := get(policy, _CHECKPOINT):  # the pipeline works in the run folder
        assign(policy, _CHECKPOINT, str(Path(checkpoint).expanduser().absolute()))
    return config


def adapter_for(config: Mapping[str, Any], task: Task) -> Adapter:
    return Adapter(task, model_scales_pixels=bool(get(config, "policy.model.impala_cnn_encoder")))


def _check_values(policy: Mapping[str, Any], defaults: Mapping[str, Any], num_envs: int) -> None:
    """DI-engine checks none, and would fail late or train nothing."""
    for key, default in flatten(defaults).items():
        if isinstance(default, int | float) and isinstance(value := get(policy, key), str):
            kind = "True or False" if isinstance(default, bool) else "a number"
            raise ConfigError(f"policy.{key}={value!r}: should be {kind}.")
    for key in "learn.batch_size", "learn.update_per_collect", "collect.n_sample":
        if isinstance(count := get(policy, key), int | float) and count < 1:
            raise ConfigError(f"policy.{key}={count}: should be at least 1.")
    if isinstance(episodes := get(policy, "collect.n_episode"), int) and episodes < num_envs:
        raise ConfigError(f"policy.collect.n_episode={episodes}: should be at least env.collector_env_num={num_envs}.")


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


def _from_env(name: str, keys: list[str], adapter: Adapter, env: Mapping[str, Any]) -> dict[str, Any]:
    """The policy's settings that follow from the env."""
    shape, actions = adapter.obs_shape, adapter.action_space
    continuous = isinstance(actions, spaces.Box)
    if name in (_DISCRETE_ONLY if continuous else _CONTINUOUS_HEADS):
        raise ConfigError(f"policy.type={name} does not work on this env's actions, which are {actions}.")
    found: dict[str, Any] = {"model.obs_shape": shape[0] if len(shape) == 1 else list(shape)}
    if "model.num_branches" in keys:
        found |= {"model.num_branches": 1, "model.action_bins_per_branch": int(actions.n)}
    else:
        found["model.action_shape"] = actions.shape[0] if continuous else int(actions.n)
    if "collect.env_num" in keys:  # a recurrent policy holds one memory for each
        found["collect.env_num"] = env["collector_env_num"]
        found["eval.env_num"] = env["evaluator_env_num"] or 1024  # the most that play by default
    if name in _CONTINUOUS_HEADS:
        found["model.action_space"] = _CONTINUOUS_HEADS[name]
    elif "action_space" in keys and "model.action_space" in keys:
        found["action_space"] = found["model.action_space"] = "continuous" if continuous else "discrete"
    return found


def split_config(config: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """(main_config, create_config)."""
    main = plain(config)
    main["policy"] = build_activations(main["policy"])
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
            return compile_config(
                EasyDict(main), env=AdaptedEnv, create_cfg=EasyDict(create), auto=True, save_cfg=False
            )
        except Exception as error:
            raise ConfigError(f"DI-engine cannot compile this config. {describe(error)}") from error
