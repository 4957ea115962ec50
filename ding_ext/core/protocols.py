"""What envs, learners and the loop hand to each other."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from gym import spaces

from ding_ext.core.state import Stateful
from ding_ext.core.trees import Tree


class Transitions(NamedTuple):
    """One step of N envs. No array in it is changed afterwards, so anyone may keep one."""

    obs: Tree
    action: Tree
    reward: np.ndarray  # [N] float32
    next_obs: Tree  # the true last observation where an episode ended
    discount: np.ndarray  # [N] float32: 0 at a termination, 1 at a time limit, or the env's own value
    done: np.ndarray  # [N] bool: ended for either reason
    episode: dict[str, np.ndarray]  # [N] each, valid where done: "return" and the env's own figures


class Goal(NamedTuple):
    """How hindsight replay reads a goal env.

    `achieved` and `desired` locate the two goals: a key of a Dict observation, or a slice of a flat one.
    `score(achieved, desired)` maps two batches of goals to the reward [B] and to whether the episode ends there [B].
    """

    achieved: str | slice
    desired: str | slice
    score: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Task(NamedTuple):
    """All that a learner may know about the envs."""

    observation_space: spaces.Space
    action_space: spaces.Space
    num_envs: int = 1
    goal: Goal | None = None


class VectorEnv(Stateful, ABC):
    """N envs that step as arrays. A finished env restarts at once.

    One that names its whole state in `saved` resumes in mid-episode; any other restarts its open episodes.
    """

    task: Task
    obs: Tree  # what the next actions will answer

    @abstractmethod
    def reset(self, seed: int) -> None:
        """Starts a reproducible stream of distinct episodes."""

    @abstractmethod
    def step(self, actions: Tree) -> Transitions:
        """Steps every env, and moves `obs` on."""

    def close(self) -> None:
        """Releases processes and simulators."""
