"""How a policy learns from a control log."""

from collections.abc import Callable
from typing import Any

from ding_ext.control_logs.log import ControlLog
from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.core.randomness import spawn
from ding_ext.core.trees import take
from ding_ext.policies import Learner
from ding_ext.policies.cloning import CloningPolicy

_UPDATES_AT_A_TIME = 16


def learning(policy: Any, log: ControlLog, task: Task, seed: int) -> Callable[[int], int]:
    """As LogTrainer takes it. A Learner gets rows that were encoded once, and any other policy `learn_on_batch`."""
    needs_outcomes = bool(policy.needs_updates) and not isinstance(policy, CloningPolicy)
    if needs_outcomes and not log.can_teach_values:
        raise ConfigError("This learner needs rewards, and the step that followed each. Use policy.type=cloning.")
    steps = log.steps(task, with_outcome=needs_outcomes)
    count = len(steps["action"])

    def give_a_batch(drawn: int) -> int:
        policy.learn_on_batch(take(steps, spawn(seed, f"batch {drawn}").integers(count, size=task.num_envs)))
        return task.num_envs

    if not isinstance(policy, Learner):
        return give_a_batch
    policy.calibrate(steps)
    rows, size = policy.encode_batch(steps), policy.settings.learn.batch_size

    def update(drawn: int) -> int:
        policy.env_steps = drawn + _UPDATES_AT_A_TIME * size
        policy.run_updates(take(rows, each) for each in policy.rng.integers(count, size=(_UPDATES_AT_A_TIME, size)))
        return _UPDATES_AT_A_TIME * size

    return update
