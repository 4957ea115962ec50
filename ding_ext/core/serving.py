"""Between one observation and action as the env has them, and the batches of a Task."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gym import spaces

from ding_ext.core.actions import ActionScale
from ding_ext.core.conversion import action_converter, fit, stack_fitted
from ding_ext.core.errors import EnvError
from ding_ext.core.masks import flat_mask, with_mask
from ding_ext.core.protocols import Task
from ding_ext.core.spaces import ACTION_MASK, BARE_OBSERVATION, ListSpace, has_action_mask, space_map
from ding_ext.core.trees import Tree, take


def as_batch(task: Task, obs: Any, mask: Any = None) -> Tree:
    """A batch of one. Raises a ValueError for what does not fit."""
    space, has_own = task.observation_space, isinstance(obs, Mapping) and ACTION_MASK in obs
    if mask is None and has_action_mask(space) and not has_own:
        raise ValueError("This policy learned with an action mask, so it needs one: policy.act(obs, action_mask=mask).")
    if mask is not None and not has_action_mask(space):
        raise ValueError("This policy learned without an action mask, and cannot obey one.")
    if mask is not None and space[ACTION_MASK].shape is None:
        obs = {**obs, ACTION_MASK: mask}
    elif mask is not None:
        obs = with_mask(obs, flat_mask(mask, task.action_space), space, task.interface.bare and not has_own)
    try:
        return stack_fitted(space, [fit(space, obs)])
    except EnvError as error:
        raise ValueError(f"{error} `act` takes one observation, as the env gives it.") from None


def as_env_action(task: Task, actions: Tree) -> Any:
    """The first of a batch."""
    own, rescaled, discrete_shape, _ = task.interface
    own = task.action_space if own is None else own
    if rescaled:
        actions = ActionScale(own).to_env(actions.reshape(len(actions), -1)).clip(own.low, own.high)
    return action_converter(own, discrete_shape)(take(actions, 0))


def as_env_observation(task: Task, batch: Tree, row: int) -> Any:
    def one(leaf: spaces.Space, values: np.ndarray) -> Any:
        if not isinstance(leaf, ListSpace):
            return values[row].copy() if leaf.shape else values[row]
        items = values[row]
        return items.rows if leaf.stacked else tuple(take(items.rows, index) for index in range(items.count))

    if task.interface.bare:
        return space_map(one, task.observation_space[BARE_OBSERVATION], batch[BARE_OBSERVATION])
    return space_map(one, task.observation_space, batch)
