"""How a policy learns from a log of slates."""

from typing import Any

import numpy as np

from ding_ext.core.protocols import Task
from ding_ext.core.randomness import spawn
from ding_ext.recommenders.base import CataloguePolicy
from ding_ext.recommenders.logs.log import Log
from ding_ext.training.logs import LogTrainer


def trainer_on(log: Log, policy: Any, task: Task, seed: int) -> LogTrainer:
    """Our recommenders take the whole log with `learn_from`. Any other policy gets batches through `learn_on_batch`."""

    def update(drawn: int) -> int:
        policy.env_steps = drawn + task.num_envs
        policy.update()
        return task.num_envs

    def give_a_batch(drawn: int) -> int:
        steps = log.draw(spawn(seed, f"batch {drawn + task.num_envs}"), task.num_envs)
        step = {"obs": log.before(steps), "action": log.slate[steps], "reward": log.reward[steps]}
        after = {"next_obs": log.after(steps), "discount": log.goes_on(task)[steps].astype(np.float32)}
        policy.learn_on_batch(step | after)
        return task.num_envs

    if draws_itself := isinstance(policy, CataloguePolicy):
        policy.learn_from(log)
    content = log.lengths, log.user, log.items, log.candidates, log.slate, log.response, log.reward
    return LogTrainer(policy, update if draws_itself else give_a_batch, content, seed)
