"""A user's rule, a function from one observation to one action, as a Policy."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from gym import spaces

from ding_ext.core.actions import ActionScale
from ding_ext.core.conversion import fit
from ding_ext.core.errors import EnvError, RunError, describe
from ding_ext.core.protocols import Task
from ding_ext.core.serving import as_env_observation
from ding_ext.core.spaces import space_map
from ding_ext.core.trees import Tree, batch_size, replace_rows
from ding_ext.policies.base import Extras, Policy
from ding_ext.policies.random import RandomPolicy


class RulePolicy(Policy):
    playing: np.ndarray | None = None  # the rows to ask the rule about. The others get any legal action

    def __init__(self, rule: Callable[[Any], Any], name: str, task: Task) -> None:
        self._rule, self._name, self.task = rule, name, task
        self._filler = RandomPolicy.of(task, 0)

    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[Tree, Extras]:
        count = batch_size(obs)
        rows = np.arange(count) if self.playing is None else np.flatnonzero(self.playing)
        actions = self._as_ours([self._ask(as_env_observation(self.task, obs, row)) for row in rows])
        return actions if len(rows) == count else replace_rows(self._filler.compute_actions(obs)[0], rows, actions), {}

    def for_evaluation(self, seed: int) -> Self:
        return copy.copy(self)

    def _ask(self, obs: Any) -> Any:
        try:
            return self._rule(obs)
        except (Exception, SystemExit) as error:
            raise RunError(
                f"The rule {self._name} failed on the observation {obs!r:.200}. {describe(error)}"
            ) from error

    def _as_ours(self, actions: list[Any]) -> Tree:
        """Amounts are clipped to their bounds. Any other action outside the space is an error."""
        own, rescaled = self.task.interface[:2]
        space = own if rescaled else self.task.action_space
        try:
            batch = fit(space, space_map(lambda _, *values: list(values), space, *actions), batch=(len(actions),))
        except (EnvError, LookupError, TypeError) as error:
            problem = str(error).replace("The env's observation", "Its action")
            raise RunError(f"The rule {self._name} gave an action outside {space}. {problem}") from None
        batch = space_map(
            lambda leaf, x: x.clip(leaf.low, leaf.high) if isinstance(leaf, spaces.Box) else x, space, batch
        )
        return ActionScale(space).to_unit(batch).reshape(batch.shape) if rescaled else batch
