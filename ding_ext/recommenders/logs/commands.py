"""What `estimate` does with a run that picks slates. A `plan` is the run's resolved config."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ding_ext.core.errors import ConfigError, Notice
from ding_ext.core.statistics import Estimate
from ding_ext.policies import Policy, RandomPolicy
from ding_ext.recommenders.logs.estimators import Estimator, refused
from ding_ext.recommenders.logs.evaluation import ranks_catalogue, slates_shown, unseen
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.logs.opening import open_log, read_log
from ding_ext.recommenders.logs.record import Record
from ding_ext.recommenders.logs.schema import Schema, slates_of
from ding_ext.recommenders.logs.settings import DataSettings
from ding_ext.recommenders.two_tower import TwoTowerPolicy
from ding_ext.settings.loading import plain
from ding_ext.settings.overrides import assign
from ding_ext.training.process import torch_threads

Load = Callable[[dict[str, Any]], tuple[Any, Policy]]  # a run's plan and policy, under some overrides


def estimate(load: Load, path: str, overrides: dict[str, Any]) -> dict[str, Estimate]:
    of_run = {key: value for key, value in overrides.items() if not key.startswith("data.")}
    plan, policy = load(of_run)
    trained_on, record = (plan.source.settings, plan.source.record) if "data" in plan.config else (None, None)
    settings = _data_settings(trained_on, path, {key: overrides[key] for key in overrides.keys() - of_run.keys()})
    schema = record.schema if record else Schema.of_space(plan.task.observation_space)
    log = read_log(open_log(settings), schema)
    catalogue = record if settings.catalogue == "run" and record and record.ids else Record.of(log, None)

    if policy.get_weights() and record is not None:
        fresh = unseen(log, record.learned)
        if not fresh.any() or (record.learned is None and trained_on and trained_on.path == settings.path):
            return refused("The policy learned from this log. Use one that it has not seen.")
        if not fresh.all():
            message = f"The policy learned from {(~fresh).sum():,} of this log's sessions, so they are left out."
            warnings.warn(f"{message} It is valued on the other {fresh.sum():,}.", Notice, stacklevel=2)
            log = log.of_sessions(fresh)
    if not (isinstance(policy, RandomPolicy | TwoTowerPolicy) or ranks_catalogue(log, policy, catalogue)):
        policy = _resized(load, of_run, plan, policy, log)
    with torch_threads(plan.settings.threads):
        return Estimator(log).estimate(slates_shown(log, policy, catalogue))


def _data_settings(trained_on: DataSettings | None, path: str, changes: dict[str, Any]) -> DataSettings:
    """The run's own, under the changes. That one log was drawn uniformly says nothing of another."""
    path = str(Path(path).expanduser().absolute())
    tree = {"data": (plain(trained_on) if trained_on else {}) | {"path": path}}
    if trained_on and trained_on.propensity == "uniform" and trained_on.path != path:
        del tree["data"]["propensity"]
    for key, value in changes.items():
        assign(tree, key, value)
    return DataSettings.parse(tree["data"], "data")


def _resized(load: Load, overrides: dict[str, Any], plan: Any, policy: Policy, log: Log) -> Policy:
    """The policy, built for the log's numbers of candidates and slots."""
    own, sizes = slates_of(plan.task), f"slates of {log.slates.slate_size} out of {log.slates.num_candidates}"
    if repr(own) == repr(log.slates):
        return policy
    if "slate_size" not in plan.config["env"]:
        raise ConfigError(f"The log has {sizes}, but the run's env has {own}.")
    warnings.warn(f"The run has other sizes. It is valued with the log's {sizes}.", Notice, stacklevel=2)
    resized = {"env.slate_size": log.slates.slate_size, "env.num_candidates": log.slates.num_candidates}
    return load(overrides | resized)[1]
