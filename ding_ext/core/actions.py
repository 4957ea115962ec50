"""An action space as a learner sees it: numbers around [-1, 1], or a few choices among indices."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gym import spaces

from ding_ext.core.errors import ConfigError
from ding_ext.core.spaces import LARGEST_REAL_BOUND, SlateSpace

_ALWAYS, _NEVER = -1, -2


class ActionScale:
    """Maps a Box to [-1, 1] and back. A dimension that lacks a bound keeps its units."""

    def __init__(self, space: spaces.Box) -> None:
        self.space, self.size = space, space.low.size
        low, high = space.low.ravel().astype(np.float32), space.high.ravel().astype(np.float32)
        bounded = np.isfinite(low) & np.isfinite(high) & (low < high)
        if is_integer_box(space):  # which has no infinity to say "no bound" with
            bounded &= high - low < LARGEST_REAL_BOUND
        self.low, self.high = low, high
        low, high = np.where(bounded, low, np.float32(-1)), np.where(bounded, high, np.float32(1))
        self.centre, self.radius = high / 2 + low / 2, high / 2 - low / 2

    def to_env(self, unit: np.ndarray) -> np.ndarray:
        """[B, size] to [B, *shape], not clipped."""
        return (self.centre + self.radius * unit).reshape(len(unit), *self.space.shape)

    def to_unit(self, actions: np.ndarray) -> np.ndarray:
        """[B, *shape] to [B, size]."""
        return (actions.reshape(len(actions), self.size) - self.centre) / self.radius


class Choices:
    """A Discrete, MultiDiscrete, MultiBinary or integer Box, as `count` choices among at most `width` indices."""

    def __init__(self, space: spaces.Space) -> None:
        if isinstance(space, spaces.Discrete):
            low, high = space.start, space.start + space.n - 1
        elif isinstance(space, spaces.MultiDiscrete):
            low, high = 0, space.nvec - 1
        elif isinstance(space, spaces.MultiBinary):
            low, high = 0, 1
        else:
            low, high = space.low, space.high
        self.space = space
        self.first, last = (np.broadcast_to(bound, space.shape).astype(np.int64).ravel() for bound in (low, high))
        self.sizes = last - self.first + 1
        self.count, self.width = len(self.sizes), int(self.sizes.max())

    @staticmethod
    def describes(space: spaces.Space) -> bool:
        whole = isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)
        return (whole and not isinstance(space, SlateSpace)) or is_integer_box(space)

    def to_env(self, indices: np.ndarray) -> np.ndarray:
        """[B, count] to [B, *shape]."""
        return (indices + self.first).astype(self.space.dtype).reshape(len(indices), *self.space.shape)

    def mask_columns(self, mask_size: int) -> np.ndarray:
        """[count, width]: the column of an env's mask that allows each index, or else _ALWAYS or _NEVER.

        A mask has an entry for each value of each choice. That of a MultiBinary may have just one for each "on".
        """
        exists = np.arange(self.width) < self.sizes[:, None]
        columns = np.where(exists, _ALWAYS, _NEVER)
        if mask_size == self.sizes.sum():
            columns[exists] = np.arange(mask_size)
        elif mask_size == self.count and isinstance(self.space, spaces.MultiBinary):
            columns[:, 1] = np.arange(mask_size)
        elif mask_size:
            raise ConfigError(f"The action mask has {mask_size} entries, and {self.space} needs {self.sizes.sum()}.")
        return columns

    def legal(self, mask: Any, convert: Callable[[np.ndarray], Any] = np.asarray) -> Any:
        """[B, count, width] bool from the env's mask, where B is 1 for None. For tensors, `convert` makes one."""
        size = 0 if mask is None else int(math.prod(mask.shape[1:]))
        columns = self.mask_columns(size)
        always = convert(columns[None] == _ALWAYS)
        if mask is None:
            return always
        given = mask.reshape(-1, size)[:, convert(columns.clip(min=0))]
        return always | (given & convert(columns >= 0))

    def allows(self, actions: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """[B] bool: whether each action is in the space, and legal."""
        taken = (actions.reshape(len(actions), self.count) - self.first)[..., None] == np.arange(self.width)
        return (taken & self.legal(mask)).any(2).all(1)


def is_integer_box(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and space.dtype.kind != "f"
