"""How a policy learns from a control log."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ding_ext.control_logs.log import ControlLog
from ding_ext.control_logs.reach import settle_reach
from ding_ext.control_logs.regression import without_spikes
from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.core.randomness import spawn
from ding_ext.core.trees import Tree, take
from ding_ext.policies import Learner, Policy
from ding_ext.policies.cloning import CloningPolicy
from ding_ext.policies.iql import IQLPolicy
from ding_ext.settings.run import RunSettings
from ding_ext.training.logs import LogTrainer

_UPDATES_AT_A_TIME = 16
_CHECKED_SHARE, _MOST_CHECKED = 0.2, 10_000  # of the steps, which IQL's critics do not learn from


class ControlTrainer(LogTrainer):
    """Whenever IQL stops, its reach is set to what the log supports."""

    def __init__(self, policy: Policy, log: ControlLog, task: Task, content: Tree, settings: RunSettings) -> None:
        seed = settings.seed
        place = spawn(seed, "checks").permutation(len(log.obs))
        self._log, self._seed, self._checked = log, seed, place < min(_CHECKED_SHARE * len(place), _MOST_CHECKED)
        super().__init__(policy, learning(policy, log, task, seed, self._checked, settings.max_env_step), content, seed)
        self.ranges.add(log.observations(task, log.obs))

    def run(self, proceed: Callable[[], bool], folder: Path) -> None:
        before = self.env_steps
        super().run(proceed, folder)
        if isinstance(self.policy, IQLPolicy) and self.env_steps > before:
            settle_reach(self.policy, self._log, take(self._log.steps(self.policy.task), self._checked), self._seed)


def learning(
    policy: Any,
    log: ControlLog,
    task: Task,
    seed: int,
    checked: np.ndarray | None = None,
    steps_in_all: float = math.inf,
) -> Callable[[int], int]:
    """As LogTrainer takes it. A Learner gets rows that were encoded once, and any other policy `learn_on_batch`."""
    if log.reward is None and policy.needs_updates and not isinstance(policy, CloningPolicy):
        raise ConfigError("This learner needs rewards. Use policy.type=cloning.")
    steps, count = log.steps(task), len(log.obs)

    def give_a_batch(drawn: int) -> int:
        policy.learn_on_batch(take(steps, spawn(seed, f"batch {drawn}").integers(count, size=task.num_envs)))
        return task.num_envs

    if not isinstance(policy, Learner):
        return give_a_batch
    tame = np.where((log.obs == log.obs.round()).all(0), without_spikes(log.obs).round(), without_spikes(log.obs))
    policy.calibrate(steps | {"obs": log.observations(task, tame)})
    rows, size = dict(policy.encode_batch(steps)), policy.settings.learn.batch_size
    if isinstance(policy, IQLPolicy) and checked is not None:
        rows["teaches_values"] = (~checked).astype(np.float32)

    def update(drawn: int) -> int:
        updates = math.ceil(min((steps_in_all - drawn) / size, _UPDATES_AT_A_TIME))
        policy.env_steps = drawn + updates * size
        policy.run_updates(take(rows, each) for each in policy.rng.integers(count, size=(updates, size)))
        return updates * size

    return update
