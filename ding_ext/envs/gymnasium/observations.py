"""What both adapters do with an observation: join any action mask to it, and check it."""

import contextlib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from gym import spaces

from ding_ext.core.actions import choice_leaves
from ding_ext.core.conversion import fit, readable_part
from ding_ext.core.errors import EnvError
from ding_ext.core.imports import quiet
from ding_ext.core.masks import flat_mask, with_mask, with_mask_space
from ding_ext.core.protocols import Interface
from ding_ext.core.randomness import PrivateGlobals
from ding_ext.core.spaces import ACTION_MASK, has_action_mask, in_own_dtypes, to_gym
from ding_ext.core.trees import Tree, leaves, take
from ding_ext.envs.gymnasium.loading import gathered_have, layers


class Observations:
    """A mask comes from `info["action_mask"]`, or from sb3-contrib's method `action_masks()`.

    No space declares either, so it takes a reset to find one. `batch` is (num_envs,) for a vector env.
    """

    def __init__(self, env: Any, find_mask: bool, ignore: Collection[str], batch: tuple[int, ...] = ()) -> None:
        prefix, self._batch = "single_" if batch else "", batch
        self.own_space, self.unreadable = readable_part(getattr(env, f"{prefix}observation_space"), ignore)
        self.space, own_actions = self.own_space, getattr(env, f"{prefix}action_space")
        self.action_space, self.interface = to_gym(own_actions), Interface(in_own_dtypes(own_actions))
        self._looks = find_mask and bool(choice_leaves(self.action_space)) and not has_action_mask(self.space)
        self._all_legal: np.ndarray | None = None
        first = None
        if self._looks:
            self.use(env)
            with contextlib.suppress(Exception), PrivateGlobals(0), quiet():  # the first real reset reports a failure
                first = self._mask(env.reset(seed=0)[1])
        if first is not None:
            self.interface = self.interface._replace(bare=not isinstance(self.space, spaces.Dict))
            self.space = with_mask_space(self.space, self.action_space, first)
            self._all_legal = np.full(first.shape, 2, np.int8)

    def use(self, env: Any) -> None:
        self._ask = next((layer.action_masks for layer in layers(env) if hasattr(layer, "action_masks")), None)
        if self._ask is None and gathered_have(env, "action_masks"):
            self._ask = lambda: np.array(env.unwrapped.call("action_masks"))

    def __call__(self, obs: Tree, info: Mapping[str, Any]) -> Tree:
        mask = self._mask(info) if self._looks else None
        if self._all_legal is not None:
            obs = with_mask(obs, self._all_legal if mask is None else mask, self.space, self.interface.bare)
        elif mask is not None:
            raise EnvError("It gives an action mask that its first reset lacked. Add that, or set env.info_mask=False.")
        return fit(self.space, obs, (), self._batch)

    def _mask(self, info: Mapping[str, Any]) -> np.ndarray | None:
        mask = info.get(ACTION_MASK)
        if mask is None and self._ask is not None:
            mask = self._ask()
        if mask is None:
            return None
        if self._batch and any(getattr(part, "dtype", None) == np.dtype(object) for part in leaves(mask)):
            return self._row_by_row(mask)
        return flat_mask(mask, self.action_space, self._batch)

    def _row_by_row(self, mask: Tree) -> np.ndarray:
        """A vector env gathers tuples as objects, with None where a row gave none."""
        rows = [take(mask, row) for row in range(*self._batch)]
        free = None if self._all_legal is None else self._all_legal[0]
        return np.array([free if _is_missing(row) else flat_mask(row, self.action_space) for row in rows])


def _is_missing(mask: Tree) -> bool:
    """Beside each key of a dict in `info`, a vector env adds `_key` to say which rows gave it."""
    return mask is None or (isinstance(mask, dict) and not any(mask.get(f"_{key}") for key in mask))
