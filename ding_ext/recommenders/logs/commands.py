"""What `collect` and `estimate` do with a loaded run. An `experiment` is the run's resolved config."""

import contextlib
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ding_ext.core.errors import ConfigError, Notice
from ding_ext.core.randomness import derive_seed
from ding_ext.datasets import require_extra
from ding_ext.policies import Policy
from ding_ext.recommenders.logs.choices import Chooser
from ding_ext.recommenders.logs.estimators import Estimate, Estimator
from ding_ext.recommenders.logs.schema import slates_of
from ding_ext.settings.run import MAX_EPISODES
from ding_ext.training.process import torch_threads

_ROWS_AT_A_TIME = 5_000  # envs times candidates. Their whole sessions are held in memory


def collect(experiment: Any, policy: Policy, path: str, episodes: int | None) -> tuple[int, int]:
    """Returns the numbers of sessions and of rows."""
    require_extra()
    from ding_ext.recommenders.logs.collecting import write_log

    settings = experiment.settings
    episodes = settings.env.n_evaluator_episode if episodes is None else episodes
    if not 1 <= episodes <= MAX_EPISODES:
        raise ConfigError(f"--episodes {episodes}: should be from 1 to {MAX_EPISODES:,}.")
    at_a_time = min(episodes, max(_ROWS_AT_A_TIME // slates_of(experiment.task).num_candidates, 1))
    seed, max_steps = derive_seed(settings.seed, "log"), settings.env.max_eval_steps
    with torch_threads(settings.threads), contextlib.closing(experiment.evaluation_envs(at_a_time)) as envs:
        return episodes, write_log(Path(path).expanduser(), policy, envs, episodes, seed, max_steps)


def estimate(
    load: Callable[[dict[str, Any]], tuple[Any, Policy]], path: str, overrides: dict[str, Any]
) -> dict[str, Estimate]:
    """`load` gives the run's experiment and policy under some overrides."""
    trained_on = load({key: value for key, value in overrides.items() if not key.startswith("data.")})[0].data
    overrides = overrides | {"data.path": path}
    experiment, policy = load(overrides)
    log, own = experiment.data.read(experiment.envs), slates_of(experiment.task)
    if repr(own) != repr(log.slates):
        sizes = f"slates of {log.slates.slate_size} out of {log.slates.num_candidates}"
        if "slate_size" not in experiment.envs.cfg:
            raise ConfigError(f"The log has {sizes}, but the run's env has {own}.")
        _warn(
            f"The run has slates of {own.slate_size} out of {own.num_candidates}. It is valued with the log's {sizes}."
        )
        resized = {"env.slate_size": log.slates.slate_size, "env.num_candidates": log.slates.num_candidates}
        experiment, policy = load(overrides | resized)
    if trained_on and policy.get_weights() and trained_on.settings.path == experiment.data.settings.path:
        _warn("The policy learned from this log, so these estimates flatter it. Use a log that it has not seen.")
    with torch_threads(experiment.settings.threads):
        found = Estimator(log).estimate(Chooser(policy, experiment.task))
    for warning in found.warnings:
        _warn(warning)
    return found.by_name


def _warn(message: str) -> None:
    warnings.warn(message, Notice, stacklevel=2)
