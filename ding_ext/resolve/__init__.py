"""From a config and its overrides to a checked Experiment, with every name looked up."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ding_ext.auto.choice import AUTO, LEARNERS, choose, headline, with_budget
from ding_ext.auto.evidence import Evidence
from ding_ext.auto.probe import probe
from ding_ext.control_logs.settings import ControlDataSettings
from ding_ext.core.errors import ConfigError
from ding_ext.core.spaces import SlateSpace
from ding_ext.policies import policy_class
from ding_ext.resolve.arrays import array_experiment, run_and_envs
from ding_ext.resolve.control_logs import control_experiment
from ding_ext.resolve.data import has_data, take_settings
from ding_ext.resolve.env_names import as_name
from ding_ext.resolve.envs import task_of
from ding_ext.resolve.experiment import LOOKING_SHARE, Experiment
from ding_ext.resolve.logs import slates_experiment
from ding_ext.resolve.overriding import apply_overrides, as_changes, expand_env_names, take_policy_changes
from ding_ext.resolve.pipelines import di_engine_experiment, has_hindsight
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.migrate import upgrade_config
from ding_ext.runs.trust import open_config
from ding_ext.runs.weights import read_weights
from ding_ext.settings.loading import Source, load_config
from ding_ext.settings.modules import find_modules
from ding_ext.settings.overrides import get, merge
from ding_ext.settings.run import MOST_FINAL_EPISODES, RunSettings

__all__ = ["Experiment", "Overrides", "resolve", "resolve_run"]

Overrides = Mapping[str, Any] | None


def resolve(
    source: Source, overrides: Overrides = None, folder: RunFolder | None = None, trusted: bool = True
) -> Experiment:
    """`folder` is that of the stored run whose config this is. One that is not `trusted` finds no modules."""
    tree, changes = upgrade_config(load_config(source)), as_changes(overrides or {})
    if callable(tree.get("env")):
        tree["env"] = as_name(tree["env"])
    beside = [] if isinstance(source, Mapping) else [Path(source).expanduser().resolve().parent]
    find_modules(tree, changes, [*beside, Path.cwd()], trusted)
    expand_env_names(tree, changes)
    if not has_data(tree, changes):
        return _experiment(tree, changes)
    if isinstance(data := take_settings(tree, changes), ControlDataSettings):
        return control_experiment(data, tree, changes, _experiment, folder)
    return slates_experiment(data, tree, changes, _experiment, folder)


def resolve_run(folder: RunFolder, overrides: Overrides, trust: bool) -> Experiment:
    """Only with `trust` are modules looked for in the run's own folder."""
    tree, trusted = open_config(folder, trust)
    return resolve(folder.config if trust else tree, overrides, folder, trusted)


def _experiment(tree: dict[str, Any], changes: dict[str, Any], envs: Any = None) -> Experiment:
    """`envs` stands in for those that `env` would name."""
    if changes.get("policy.type") == "batched_dqn" and has_hindsight(tree):
        del changes["policy.type"]  # it is translated to that anyway, and keeps its hindsight
    learner = changes.get("policy.type", get(tree, "policy.type"))
    is_derived = AUTO in (learner, get(tree, "policy.type")) and learner in LEARNERS
    of_policy = take_policy_changes(tree, changes) if is_derived else {}  # they wait for the derived settings
    overridden = apply_overrides(tree, changes)
    for section in "env", "policy":
        if not isinstance(get(tree, f"{section}.type"), str):
            RunSettings.parse(tree | {"env": {"type": ""}, "policy": {}})  # a misspelt section is the likely cause
            raise ConfigError(f"{section}.type must be a name. `ding-ext list` shows the choices.")
    if "n_evaluator_episode" not in tree["env"]:  # a number that the user set is kept to
        tree["env"].setdefault("max_evaluator_episode", MOST_FINAL_EPISODES)
    if is_derived:
        return _derived_experiment(tree, learner, of_policy, overridden, envs)
    if policy_class(tree["policy"]["type"]) is not None:
        return array_experiment(tree, overridden, envs)
    for key in "init_from", "demonstrations", "env_manager.overlap":
        if get(tree, key):
            raise ConfigError(f"{key} works with our learners and your own, not in DI-engine's pipelines.")
    return di_engine_experiment(tree, overridden)


def _derived_experiment(
    tree: dict[str, Any], learner: str, of_policy: dict[str, Any], overridden: dict[str, bool], envs: Any
) -> Experiment:
    settings, envs = run_and_envs(tree, overridden, envs)
    task = task_of(envs, settings.env)
    is_slate = isinstance(task.action_space, SlateSpace)  # whose settings need no probe
    probed = None if is_slate else probe(envs, task, LOOKING_SHARE * (settings.max_seconds or math.inf))
    steps = settings.max_env_step if "max_env_step" in tree else None
    seen = Evidence(task, probed, envs.is_vectorised, steps, settings.max_seconds)
    earlier = read_weights(settings.init_from).config["policy"] if settings.init_from else {}
    choice = choose(seen, learner, of_policy, earlier)
    tree = merge(with_budget(choice.recipe, seen, tree["env"], envs.survey.reward_threshold), tree | {"policy": {}})
    overridden |= apply_overrides(tree, of_policy, pace=False)
    experiment = array_experiment(tree, overridden, envs)
    line = headline(tree["policy"]["type"], choice, experiment.settings, picked=learner == AUTO)
    return dataclasses.replace(experiment, headline=line, probed=probed)
