"""A short look at an env under random actions, before the run."""

import contextlib
import dataclasses

import numpy as np

from ding_ext.core.errors import ConfigError, EnvError, describe
from ding_ext.core.protocols import Goal, Transitions
from ding_ext.core.trees import tree_map
from ding_ext.envs.factory import EnvFactory
from ding_ext.policies import RandomPolicy
from ding_ext.replay.hindsight import UNEXPLAINED, unexplained
from ding_ext.training.stepping import checked_reset, checked_step

_ENVS, _STEPS = 2, 100


def probe(factory: EnvFactory) -> Transitions | None:
    """All its steps as one batch, the same for every run seed. None if the env fails, which the run will report."""
    task, steps = factory.task(_ENVS), []
    policy = RandomPolicy(task.observation_space, task.action_space, seed=0)
    local = dataclasses.replace(factory, overlap=False) if factory.overlap else factory
    with contextlib.closing(local.batch(task)) as envs, contextlib.suppress(EnvError):
        checked_reset(envs, 0)
        for _ in range(_STEPS):
            steps.append(tuple(checked_step(envs, policy.compute_actions(envs.obs)[0]))[:6])
    return Transitions._make([*tree_map(lambda *leaves: np.concatenate(leaves), *steps), {}]) if steps else None


def goal_problem(goal: Goal, steps: Transitions | None) -> str | None:
    """Why hindsight would not give what this env gives, if the steps show that."""
    try:
        return UNEXPLAINED if steps is not None and unexplained(goal, steps).sum() > 1 else None
    except Exception as error:
        return f"policy.her needs a reward function of the goals alone, and this env's raised {describe(error)}."


def check_goal(goal: Goal, steps: Transitions | None) -> None:
    if problem := goal_problem(goal, steps):
        raise ConfigError(problem)
