"""Validating a tree for DI-engine's own pipelines."""

import dataclasses
import warnings
from typing import Any

from ding_ext.core.errors import ConfigError, Notice
from ding_ext.envs.factory import declared_keys
from ding_ext.policies import POLICIES
from ding_ext.resolve.arrays import array_experiment
from ding_ext.resolve.envs import env_factory, task_of
from ding_ext.resolve.experiment import Experiment
from ding_ext.settings.loading import plain
from ding_ext.settings.overrides import get, keep_only
from ding_ext.settings.run import PipelineSection, RunSettings

_HINDSIGHT_NOTE = "DI-engine's pipelines ignore other.her, so this config runs as batched_dqn with policy.her."


def has_hindsight(tree: dict[str, Any]) -> bool:
    is_dqn_on_bitflip = (get(tree, "policy.type"), get(tree, "env.type")) == ("dqn", "bitflip")
    return is_dqn_on_bitflip and isinstance(get(tree, "policy.other.her"), dict)


def di_engine_experiment(tree: dict[str, Any], overridden: dict[str, bool]) -> Experiment:
    """DI-engine's config keeps DI-engine's keys, so only ours and the overridden ones are checked."""
    from ding_ext.di_engine.config import complete_config
    from ding_ext.di_engine.entries import refuse_other_entries
    from ding_ext.di_engine.hindsight import as_batched_dqn
    from ding_ext.di_engine.policy import DIEnginePolicy

    refuse_other_entries(tree)
    if has_hindsight(tree):
        experiment = array_experiment(as_batched_dqn(tree, overridden), overridden)
        warnings.warn(_HINDSIGHT_NOTE, Notice, stacklevel=1)
        return experiment
    ours = [key for key in RunSettings.dotted_keys() if key != "policy"]
    settings = RunSettings.parse(keep_only(tree, ours) | {"policy": {}})
    for_pipeline = keep_only(tree["env"], PipelineSection.model_fields)
    envs = env_factory(keep_only(tree["env"], set(tree["env"]) - set(for_pipeline)), settings)
    if "rescale_actions" in envs.cfg:  # DI-engine's continuous policies act in [-1, 1], and leave the rest to the env
        envs = dataclasses.replace(envs, cfg={**envs.cfg, "rescale_actions": True})
    if "eval_every" in overridden:
        get(tree, "policy.eval.evaluator", {}).pop("eval_freq", None)
    if settings.env.limits or settings.env.choose_from or settings.env.ignore_obs not in ((), ("*",)):
        raise ConfigError(
            "env.limits, env.choose_from and names in env.ignore_obs need one of our learners. For DI-engine's, "
            "env.ignore_obs='[\"*\"]' leaves out all but arrays."
        )
    task = task_of(envs, settings.env)
    config = plain(tree) | plain(settings) | {"policy": plain(tree["policy"])}
    config["env_manager"] |= tree.get("env_manager", {})
    config["env"] |= {**envs.cfg, **plain(for_pipeline)}
    config = complete_config(config, task, overridden, known=ours + [f"env.{key}" for key in declared_keys(envs.cls)])
    name = config["policy"]["type"]
    headline = f"policy.type={name} is DI-engine's own, and runs in its pipeline."
    headline += f" Ours is policy.type=batched_{name}." if f"batched_{name}" in POLICIES else ""
    return Experiment(config, settings, envs, task, lambda: DIEnginePolicy(config, task), headline)
