"""Completing a config from its log."""

import copy
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ding_ext.core.errors import ConfigError
from ding_ext.recommenders.logs.dataset import Dataset
from ding_ext.recommenders.logs.envs import LogSpacesSettings
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.logs.settings import DataSettings
from ding_ext.recommenders.slateq.recipe import STEPS
from ding_ext.settings.loading import plain
from ding_ext.settings.overrides import assign, get

Tree = dict[str, Any]
_SIZES = "num_candidates", "slate_size"
_PASSES, _LEAST_STEPS = 2, 100_000  # of `auto` over a log


def has_data(tree: Tree, changes: Tree) -> bool:
    return "data" in tree or any(map(_is_data, changes))


def offline_experiment(tree: Tree, changes: Tree, build: Callable[[Tree, Tree], Any]) -> Any:
    """`build` makes an Experiment of a tree and its changes that have no `data`.

    A stored config leaves nothing open, so its log is not read here.
    """
    data = Dataset(_take_settings(tree, changes))
    tree.setdefault("exp_name", Path(data.settings.path).stem)

    def given(key: str) -> Any:
        return changes.get(key, get(tree, key))

    def built() -> Any:
        return build(copy.deepcopy(tree), dict(changes))

    if given("policy.type") is None:
        assign(tree, "policy.type", "auto")
    if given("env.type") is None:
        assign(tree, "env.type", "ding_ext.recommenders.logs:LogSpaces")
        tree["env"] |= plain(LogSpacesSettings.of_log(data.read()))
    experiment = built()
    if experiment.uses_di_engine:
        raise ConfigError("DI-engine's pipelines cannot learn from a log. Use policy.type=slateq or auto.")

    suggested: Tree = {}
    if not given("env.factory"):  # which has sizes of its own
        open_sizes = [key for key in _SIZES if key in experiment.envs.cfg and given(f"env.{key}") is None]
        suggested |= {f"env.{key}": getattr(data.read(experiment.envs).slates, key) for key in open_sizes}
    if given("policy.type") == "auto" and given("policy.learn.learning_rate_factor") is None:
        suggested |= _restraint(data.read(experiment.envs), given("max_env_step"))
    if suggested := {key: value for key, value in suggested.items() if given(key) is None}:
        changes |= suggested
        experiment = built()
    return dataclasses.replace(experiment, config=experiment.config | {"data": plain(data.settings)}, data=data)


def _restraint(log: Log, steps: Any) -> Tree:
    """No new data corrects a value that has fitted a log's noise, so `auto` stops sooner and decays weights more."""
    steps = steps or min(max(_PASSES * len(log.reward), _LEAST_STEPS), STEPS)
    learn = {"learning_rate_factor.decay_steps": steps, "weight_decay": 1.0}
    return {"max_env_step": steps} | {f"policy.learn.{key}": value for key, value in learn.items()}


def _take_settings(tree: Tree, changes: Tree) -> DataSettings:
    """Takes `data` out of both. It may be just a path."""

    def section(value: Any) -> Tree:
        return value if isinstance(value, dict) else {"path": value}

    own = {"data": section(tree.pop("data", {}))}
    for key in list(filter(_is_data, changes)):
        assign(own, "data.path" if key == "data" else key, changes.pop(key))
    settings = DataSettings.parse(own["data"], "data")
    return settings.model_copy(update={"path": str(Path(settings.path).expanduser().absolute())})


def _is_data(key: str) -> bool:
    return key.partition(".")[0] == "data"
