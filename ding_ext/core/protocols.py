"""What envs, learners and the loop hand to each other."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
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
    episode: dict[str, np.ndarray]  # [N] each, valid where done: "return" and the env's own metrics
    # [N] bool: rows whose action was ignored, which are done and teach nothing: a vectorised env only restarted,
    # or an episode needed no decision. Such an episode still counts in an evaluation
    idle: np.ndarray | None = None
    tracked: Mapping[str, np.ndarray] = {}  # [N] for each key of `Task.track` that the step's `info` had
    duration: np.ndarray | None = None  # [N] float32: the time until the next decision, where `info` gives it
    item_rewards: np.ndarray | None = None  # [N, items] float32, where `info` gives them. Zeros pad a shorter row

    @property
    def live(self) -> np.ndarray:
        """[N] bool: the rows that are steps."""
        return np.ones(len(self.done), bool) if self.idle is None else ~self.idle


class Goal(NamedTuple):
    """How hindsight replay reads a goal env.

    `achieved` and `desired` locate the two goals: a key of a Dict observation, or a slice of a flat one.
    `score(achieved, desired)` maps two batches of goals to the reward [B] and to whether the episode ends there [B].
    """

    achieved: str | slice
    desired: str | slice
    score: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

    def read(self, obs: Tree) -> tuple[np.ndarray, np.ndarray]:
        """The achieved and the desired goals of a batch, [B, size] each."""
        achieved, desired = (obs[:, at] if isinstance(at, slice) else obs[at] for at in (self.achieved, self.desired))
        rows = len(achieved)
        return np.asarray(achieved, np.float32).reshape(rows, -1), np.asarray(desired, np.float32).reshape(rows, -1)

    def meets(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """[B] bool: whether the achieved goal earns what the desired one itself would."""
        rewards = np.asarray(self.score(np.concatenate([achieved, desired]), np.concatenate([desired, desired]))[0])
        return rewards[: len(achieved)] >= rewards[len(achieved) :]

    def is_met(self, obs: Tree) -> np.ndarray:
        return self.meets(*self.read(obs))


class Interface(NamedTuple):
    """How the env's own observations and actions differ from those of a Task."""

    action_space: spaces.Space | None = None  # in its own dtypes and units
    rescaled: bool = False  # the Task's actions span [-1, 1], and stand for those
    discrete_shape: tuple[int, ...] = ()  # of a Discrete action
    bare: bool = False  # the Task's observation is a Dict only so as to hold the action mask


class Task(NamedTuple):
    """All that a learner may know about the envs."""

    observation_space: spaces.Space
    action_space: spaces.Space
    num_envs: int = 1
    goal: Goal | None = None
    time_limit: int | None = None  # steps after which an episode is truncated, where the env says so
    interface: Interface = Interface()
    track: tuple[str, ...] = ()  # keys of `info` to sum over each episode
    limits: Mapping[str, float] = {}  # bounds on the expected sums of some of those
    choose_from: str | None = None  # the key of the list that a Discrete action indexes
    act_on: str | None = None  # the key of the list for whose elements a Sequence action has one part each


class VectorEnv(Stateful, ABC):
    """N envs that step as arrays. A finished env restarts at once.

    One that names its whole state in `saved` resumes in mid-episode; any other restarts its open episodes.
    """

    task: Task
    obs: Tree  # what the next actions will answer
    seconds = 0.0  # spent in the steps of the envs themselves, where that is counted
    can_rest = False  # whether `rest` saves any time

    @abstractmethod
    def reset(self, seed: int) -> None:
        """Starts a reproducible stream of distinct episodes."""

    @abstractmethod
    def step(self, actions: Tree) -> Transitions:
        """Steps every env, and moves `obs` on."""

    def begin_step(self, actions: Tree) -> None:
        """Lets envs in other processes start on the actions that `step` is about to get."""

    def reseed(self, seed: int) -> None:
        """Gives the episodes in progress other random numbers from here on, as far as that can be done."""

    def rest(self, envs: np.ndarray) -> None:
        """Says that nothing of these envs (a mask) will be read before the next reset, so they need not step."""

    def close(self) -> None:
        """Releases processes and simulators."""
