"""Action masks that an env gives beside its observations, as a key of those."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gym import spaces

from ding_ext.core.errors import EnvError
from ding_ext.core.spaces import ACTION_MASK, BARE_OBSERVATION, ordered_dict_space
from ding_ext.core.trees import Tree, leaves


class InfoMasks:
    """No space declares a mask in `info`, so the first reset's says whether there is one."""

    def __init__(self, space: spaces.Space, first_info: Mapping[str, Any], batch: tuple[int, ...] = ()) -> None:
        self._nested, self._batch, self.space = isinstance(space, spaces.Dict), batch, space
        self._first = self._read(first_info)
        if self._first is not None:
            parts = dict(space.spaces) if self._nested else {BARE_OBSERVATION: space}
            self.space = ordered_dict_space(parts | {ACTION_MASK: spaces.MultiBinary(self._first.shape[-1])})

    def attach(self, obs: Tree, info: Mapping[str, Any]) -> Tree:
        mask = self._read(info)
        if self._first is not None:
            mask = np.ones_like(self._first) if mask is None else mask
            return {**(obs if self._nested else {BARE_OBSERVATION: obs}), ACTION_MASK: mask}
        if mask is not None:
            raise EnvError(
                "Its info has an action_mask that its first reset lacked. Add that, or set env.info_mask=False."
            )
        return obs

    def _read(self, info: Mapping[str, Any]) -> np.ndarray | None:
        """Gymnasium gives a MultiDiscrete's mask as a tuple, with an array for each choice."""
        if (mask := info.get(ACTION_MASK)) is None:
            return None
        return np.concatenate([np.reshape(part, (*self._batch, -1)) for part in leaves(mask)], -1) != 0
