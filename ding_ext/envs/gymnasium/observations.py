"""What both adapters do with an observation: join any action mask to it, and check it."""

import contextlib
from collections.abc import Collection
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
from ding_ext.core.spaces import ACTION_MASK, ListSpace, has_action_mask, in_own_dtypes, to_gym
from ding_ext.core.trees import Tree, leaves, take
from ding_ext.envs.gymnasium.loading import gathered_have, layers
from ding_ext.envs.info import NO_DECISION, Info


class Observations:
    """A mask comes from `info["action_mask"]`, or from sb3-contrib's method `action_masks()`.

    No space declares either, so it takes a reset to find one. `batch` is (num_envs,) for a vector env.
    """

    def __init__(self, env: Any, find_mask: bool, ignore: Collection[str], batch: tuple[int, ...] = ()) -> None:
        prefix, self._batch = "single_" if batch else "", batch
        self.own_space, self.unreadable = readable_part(getattr(env, f"{prefix}observation_space"), ignore)
        self.space, own_actions = self.own_space, getattr(env, f"{prefix}action_space")
        self.action_space, self.interface = to_gym(own_actions), Interface(in_own_dtypes(own_actions))
        maskable = bool(choice_leaves(self.action_space)) or isinstance(self.action_space, ListSpace)
        self._looks = find_mask and maskable and not has_action_mask(self.space)
        self._all_legal: np.ndarray | None = None
        first = None
        if self._looks:
            self.use(env)
            with contextlib.suppress(Exception), PrivateGlobals(0), quiet():  # the first real reset reports a failure
                infos = (env.reset(seed=seed)[1] for seed in range(1000))
                first = self._mask(next(info for info in infos if not np.all(info.get(NO_DECISION))))
        if first is not None:
            self.interface = self.interface._replace(bare=not isinstance(self.space, spaces.Dict))
            self.space = with_mask_space(self.space, self.action_space, first)
            self._all_legal = np.full(first.shape, 2, np.int8)

    def use(self, env: Any) -> None:
        self._ask = next((layer.action_masks for layer in layers(env) if hasattr(layer, "action_masks")), None)
        if self._ask is None and gathered_have(env, "action_masks"):
            self._ask = lambda: np.array(env.unwrapped.call("action_masks"))

    def __call__(self, obs: Tree, info: Info) -> Tree:
        mask = self._mask(info) if self._looks else None
        if self._all_legal is not None:
            obs = with_mask(obs, self._all_legal if mask is None else mask, self.space, self.interface.bare)
        elif mask is not None:
            raise EnvError("It gives an action mask that its first reset lacked. Add that, or set env.info_mask=False.")
        return fit(self.space, obs, (), self._batch)

    def _mask(self, info: Info) -> np.ndarray | None:
        """Where `info` has none, the method's."""
        mask = info.get(ACTION_MASK)
        if self._batch and mask is not None and not _is_whole(info, ACTION_MASK):
            asked = None if self._ask is None else self._ask()
            rows = [_row_of(info, ACTION_MASK, row) for row in range(*self._batch)]
            rows = [take(asked, row) if own is None and asked is not None else own for row, own in enumerate(rows)]
            given = {row: flat_mask(own, self.action_space) for row, own in enumerate(rows) if own is not None}
            if not given:
                return None
            like = next(iter(given.values()))
            return np.array([given.get(row, np.full_like(like, 2)) for row in range(len(rows))])  # 2 allows anything
        if mask is None and self._ask is not None:
            mask = self._ask()
        return None if mask is None else flat_mask(mask, self.action_space, self._batch)


def _is_whole(info: Info, key: str) -> bool:
    """Whether every row gave that key of a vector env's info, in plain arrays."""
    if not np.all(info.get(f"_{key}", True)):
        return False
    if isinstance(value := info[key], dict):
        return all(_is_whole(value, part) for part in value)
    return all(getattr(leaf, "dtype", None) != np.dtype(object) for leaf in leaves(value))


def _row_of(info: Info, key: str, row: int) -> Any:
    """What one row gave, or None."""
    if f"_{key}" in info and not info[f"_{key}"][row]:
        return None
    if isinstance(value := info[key], dict):
        return {part: _row_of(value, part, row) for part in value}
    return take(value, row)
