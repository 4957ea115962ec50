"""A learner's exploration strategy."""

from typing import Any

from gym import spaces

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.core.randomness import spawn
from ding_ext.core.spaces import SlateSpace, describe_kind
from ding_ext.exploration import ExplorationParameters, ExplorationPolicy, Needs, RunPhase, check_fit
from ding_ext.policies.settings import NetworkSettings


def new_strategy(
    learner: str, offers: Needs, space: spaces.Space, task: Task, settings: NetworkSettings, seed: int
) -> ExplorationPolicy:
    """`offers` is what the learner's networks can give it, and `space` where it chooses."""
    params: Any = settings.exploration or settings.default_exploration(task)
    check_fit(params, offers, space, learner)
    return params.build(space, spawn(seed, "exploration"))


def for_testing(params: ExplorationParameters, space: spaces.Space, seed: int) -> ExplorationPolicy:
    strategy = params.build(space, seed)
    strategy.change_phase(RunPhase.TEST)
    return strategy


def wrong_actions(learner: str, acts_on: str, space: spaces.Space) -> ConfigError:
    hint = "policy.type=auto picks a learner that fits."
    if isinstance(space, SlateSpace) or "slates" in acts_on:
        hint += " On RecSim, env.convert_to_discrete_action_space picks slates or Discrete actions."
    return ConfigError(
        f"policy.type={learner} needs {acts_on}, but this env's are {describe_kind(space)}: {space}. {hint}"
    )
