"""The interface between a policy and the loop."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.serving import as_batch, as_env_action
from ding_ext.core.settings import Fact, Settings
from ding_ext.core.state import restore, state_of
from ding_ext.core.trees import Tree
from ding_ext.exploration import ExplorationParameters, resolve_exploration

Extras = dict[str, Any]
Weights = dict[str, np.ndarray]


class PolicySettings(Settings):
    section = "policy."
    cuda: Annotated[bool, Fact.RESUMABLE] = False  # puts the networks on the GPU

    @classmethod
    def default_exploration(cls, task: Task) -> ExplorationParameters | None:
        """The strategy for a config that names none. None for a policy that takes no strategy."""
        field = cls.model_fields.get("exploration")
        return None if field is None else resolve_exploration(field.default or "e_greedy")


class Policy(ABC):
    """Acts on batches, whose leaves have the env as their first axis. The defaults suit one that does not learn."""

    settings_class: ClassVar[type[PolicySettings]] = PolicySettings
    saved: ClassVar[tuple[str, ...]] = ()  # the attributes that a resume restores, as in Stateful
    task: Task
    updates = 0  # gradient steps so far
    needs_updates = False  # whether a run in which `updates` stays 0 has failed
    keeps_limits: ClassVar[bool] = False  # whether it learns to keep `task.limits`
    _acting_state: Tree = None

    @classmethod
    def build(cls, task: Task, settings: PolicySettings, seed: int) -> Self:
        """How a run builds the policy. `settings` is of its `settings_class`."""
        constructor: Any = cls
        return constructor(task, settings, seed)

    @abstractmethod
    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[Tree, Extras]:
        """Env actions for env observations.

        A policy with memory returns it as `extras["state"]`, for the next call. None, or a row of zeros, starts an
        episode afresh.
        """

    @abstractmethod
    def for_evaluation(self, seed: int) -> "Policy":
        """A view that shares the weights and acts in the TEST phase, with randomness of its own."""

    def act(self, obs: Any, action_mask: Any = None) -> Any:
        """One action for one observation, both as the env has them. Any memory is kept until `reset`."""
        task = self.task_for(obs)
        actions, extras = self.compute_actions(as_batch(task, obs, action_mask), self._acting_state)
        self._acting_state = extras.get("state")
        return as_env_action(task, actions)

    def task_for(self, obs: Any) -> Task:
        """The spaces in which `act` takes that observation."""
        return self.task

    def reset(self) -> None:
        """Starts a new episode for `act`."""
        self._acting_state = None

    def compute_log_likelihoods(self, actions: Tree, obs_batch: Tree = None, **_: Any) -> np.ndarray:
        raise NotImplementedError(f"{type(self).__name__} has no density over actions.")

    def restart(self) -> int | None:
        """Before each step. One that compares whole episodes returns a seed when all envs are to start anew from it.

        It may then give `extras["resting"]`, a mask of the envs whose steps it has no use for.
        """
        return None

    def observe(self, step: Transitions, extras: Extras) -> None:
        """Takes in what the last actions led to."""

    def update(self) -> None:
        """Learns, if the policy's own cadence says so."""

    def pace(self, budget_left: float, overdue: bool, deadline: float = math.inf) -> None:
        """Before each step: the share of the run still to come, whether time is passing with no update, and by when
        a round of updates must end.
        """

    def learn_on_batch(self, batch: Mapping[str, Any]) -> dict[str, float]:
        """One gradient step on env observations and actions, nested as the env gives them. Returns the losses.

        With replay, `batch` has the fields of Transitions: `obs`, `action`, `reward`, `next_obs` and `discount`.
        """
        return {}

    def take_demonstrations(self, steps: Mapping[str, Any]) -> None:
        """Before a run on a simulator: logged steps, with the fields that `learn_on_batch` takes."""
        raise ConfigError(f"{type(self).__name__} cannot use demonstrations. Use policy.type=auto.")

    def end_episodes(self) -> None:
        """Tells the policy that the envs were restarted in mid-episode."""

    def metrics(self) -> dict[str, float]:
        """The latest losses and the exploration's control value."""
        return {}

    def get_weights(self) -> Weights:
        """A copy of all that acting needs, as a flat dict."""
        return {}

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        check_weights(weights, self.get_weights())

    def state_dict(self) -> dict[str, Any]:
        return state_of(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore(self, state)


def check_weights(given: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray]) -> None:
    for name in sorted({*given, *expected}):
        found, needed = (np.shape(weights[name]) if name in weights else "none" for weights in (given, expected))
        if found != needed:
            raise ValueError(f"The weights do not fit this policy: for {name} it needs {needed} and got {found}.")
