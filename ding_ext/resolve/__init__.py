"""From a config and its overrides to a checked Experiment, with every name looked up."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ding_ext.core.errors import ConfigError
from ding_ext.policies import policy_class
from ding_ext.recommenders.logs.configs import has_data, offline_experiment
from ding_ext.resolve.arrays import array_experiment
from ding_ext.resolve.auto import choose, headline
from ding_ext.resolve.env_names import as_name
from ding_ext.resolve.experiment import Experiment
from ding_ext.resolve.overriding import AUTO, apply_overrides, as_changes, expand_env_names, take_policy_changes
from ding_ext.resolve.pipelines import di_engine_experiment, has_hindsight
from ding_ext.runs.migrate import upgrade_config
from ding_ext.settings.loading import Source, load_config
from ding_ext.settings.modules import find_modules
from ding_ext.settings.overrides import get
from ding_ext.settings.run import RunSettings

__all__ = ["Experiment", "resolve"]


def resolve(source: Source, overrides: Mapping[str, Any] | None = None) -> Experiment:
    tree, changes = load_config(source), as_changes(overrides or {})
    upgrade_config(tree)
    if callable(tree.get("env")):
        tree["env"] = as_name(tree["env"])
    beside = [] if isinstance(source, Mapping) else [Path(source).expanduser().resolve().parent]
    find_modules(tree, changes, [*beside, Path.cwd()])
    expand_env_names(tree, changes)
    return offline_experiment(tree, changes, _experiment) if has_data(tree, changes) else _experiment(tree, changes)


def _experiment(tree: dict[str, Any], changes: dict[str, Any]) -> Experiment:
    if changes.get("policy.type") == "batched_dqn" and has_hindsight(tree):
        del changes["policy.type"]  # it is translated to that anyway, and keeps its hindsight
    # Those for `auto` wait until it has picked a learner.
    wishes = (
        take_policy_changes(tree, changes) if changes.get("policy.type", get(tree, "policy.type")) == AUTO else None
    )
    overridden = apply_overrides(tree, changes)
    for section in "env", "policy":
        if not isinstance(get(tree, f"{section}.type"), str):
            RunSettings.parse(tree | {"env": {"type": ""}, "policy": {}})  # a misspelt section is the likely cause
            raise ConfigError(f"{section}.type must be a name. `ding-ext list` shows the choices.")
    if wishes is not None:
        tree, aside, probed = choose(tree, wishes, overridden)
        overridden |= apply_overrides(tree, wishes, pace=False)
        experiment = array_experiment(tree, overridden)
        return dataclasses.replace(experiment, headline=headline(experiment) + aside, probed=probed)
    if policy_class(tree["policy"]["type"]) is not None:
        return array_experiment(tree, overridden)
    for key in "init_from", "env_manager.overlap":
        if get(tree, key):
            raise ConfigError(f"{key} works with our learners and your own, not in DI-engine's pipelines.")
    return di_engine_experiment(tree, overridden)
