"""An action space as a learner sees it: numbers around [-1, 1], or a few choices among indices."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from gym import spaces

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.core.spaces import (
    ACTION_MASK,
    LARGEST_REAL_BOUND,
    ListSpace,
    Path,
    ShiftedChoices,
    SlateSpace,
    has_action_mask,
    leaf_spaces,
    space_map,
)
from ding_ext.core.trees import Tree, at_path

_MOST_CATEGORIES = 32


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
        self.free = self.low < self.high  # a dimension with equal bounds is 0 in units, and no choice at all
        self.centre, self.radius = np.where(self.free, high / 2 + low / 2, self.low), high / 2 - low / 2
        self.bounded = bounded

    def to_env(self, unit: np.ndarray) -> np.ndarray:
        """[B, size] to [B, *shape], not clipped."""
        return (self.centre + self.radius * unit).reshape(len(unit), *self.space.shape)

    def to_unit(self, actions: np.ndarray) -> np.ndarray:
        """[B, *shape] to [B, size]."""
        return (actions.reshape(len(actions), self.size) - self.centre) / self.radius


class Choices:
    """Discrete, MultiDiscrete, MultiBinary and integer Box leaves, as `count` choices among at most `width` indices.

    `mask_space` is that of the env's action mask. It has an entry for each value of each choice, which is 0 where that
    is illegal. Or else a MultiBinary has one for each switch: whether it may be on, or if the mask can hold a 2,
    Gymnasium's 0 for off, 1 for on and 2 for either.
    """

    def __init__(self, space: spaces.Space, mask_space: spaces.Space | None = None) -> None:
        self.space, leaves = space, [leaf for _, leaf in leaf_spaces(space)]
        self.first, last = np.concatenate([value_range(leaf) for leaf in leaves], axis=1)
        self.sizes = last - self.first + 1
        self.count, self.width = len(self.sizes), int(self.sizes.max())
        self._switches = np.concatenate([[isinstance(x, spaces.MultiBinary)] * math.prod(x.shape) for x in leaves])
        parts = [] if mask_space is None else [leaf for _, leaf in leaf_spaces(mask_space)]
        self._three_valued = any(value_range(part)[1].max() >= 2 for part in parts if part.dtype.kind != "f")
        self._tables: dict[int, tuple[np.ndarray, ...]] = {}
        if parts:
            self._table(sum(math.prod(part.shape) for part in parts))  # refuses a wrong size before the run

    @classmethod
    def of(cls, actions: spaces.Space, observations: spaces.Space | None) -> Self:
        return cls(
            actions, observations[ACTION_MASK] if observations is not None and has_action_mask(observations) else None
        )

    @staticmethod
    def describes(space: spaces.Space) -> bool:
        whole = isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)
        return (whole and not isinstance(space, SlateSpace)) or is_integer_box(space)

    def to_env(self, indices: np.ndarray) -> np.ndarray:
        """[B, count] to [B, *shape], for a single leaf."""
        return (indices + self.first).astype(self.space.dtype).reshape(len(indices), *self.space.shape)

    def legal(self, mask: Any, convert: Callable[[np.ndarray], Any] = np.asarray) -> Any:
        """[B, count, width] bool from `mask_values`, where B is 1 for None. For tensors, `convert` makes one."""
        exists, masked, columns, forbidding = map(convert, self._table(0 if mask is None else int(mask.shape[1])))
        return exists if mask is None else exists & ~(masked & (mask[:, columns] == forbidding))

    def allows(self, actions: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """[B] bool: whether each action is in the space, and legal."""
        taken = (actions.reshape(len(actions), self.count) - self.first)[..., None] == np.arange(self.width)
        return (taken & self.legal(mask)).any(2).all(1)

    def _table(self, mask_size: int) -> tuple[np.ndarray, ...]:
        """For each index of each choice: if it exists, if an entry can forbid it, which, and by what value."""
        if mask_size not in self._tables:
            exists = np.arange(self.width) < self.sizes[:, None]
            short = self._switches & (mask_size != self.sizes.sum())
            entries = np.where(short, 1, self.sizes)
            if mask_size not in (0, entries.sum()):
                raise ConfigError(
                    f"The action mask has {mask_size} entries, and {self.space} needs {self.sizes.sum()}."
                )
            columns = (np.cumsum(entries) - entries)[:, None] + np.minimum(np.arange(self.width), entries[:, None] - 1)
            off = short[:, None] & (np.arange(self.width) == 0)
            self._tables[mask_size] = exists[None], ~off | self._three_valued, columns, off.astype(np.int64)
        return self._tables[mask_size]


def value_range(leaf: spaces.Space) -> np.ndarray:
    """[2, numbers]: the lowest and the highest value of each."""
    if isinstance(leaf, spaces.Discrete):
        bounds = leaf.start, leaf.start + leaf.n - 1
    elif isinstance(leaf, spaces.MultiDiscrete):
        bounds = 0, leaf.nvec.astype(np.int64) - 1
    else:
        bounds = (0, 1) if isinstance(leaf, spaces.MultiBinary) else (leaf.low, leaf.high)
    return np.array([np.broadcast_to(bound, leaf.shape).ravel() for bound in bounds], np.int64)


def is_quantity(leaf: spaces.Space) -> bool:
    """Whether it is a Box of floats, or of too many whole numbers to be a choice."""
    if not isinstance(leaf, spaces.Box):
        return False
    return leaf.dtype.kind == "f" or (leaf.high.astype(float) - leaf.low).max() >= _MOST_CATEGORIES


def choice_leaves(space: spaces.Space) -> dict[Path, spaces.Space]:
    """The leaves that a mask speaks of. A wide integer Box is one only where it is the whole action."""
    return {
        path: leaf
        for path, leaf in leaf_spaces(space)
        if Choices.describes(leaf) and (not path or isinstance(leaf, ShiftedChoices) or not is_quantity(leaf))
    }


def pointing_choice(task: Task) -> tuple[int, int]:
    """Which of the choices indexes the list `task.choose_from`, and its number of values."""
    key, leaves = task.choose_from, choice_leaves(task.action_space)
    lists = [path for path, leaf in leaf_spaces(task.observation_space) if isinstance(leaf, ListSpace)]
    if (key,) not in lists:
        known = ", ".join(str(path[0]) for path in lists if len(path) == 1) or "none"
        raise ConfigError(f"env.choose_from={key} must be the key of a Sequence in a Dict observation. It has {known}.")
    discrete = [path for path, leaf in leaves.items() if isinstance(leaf, spaces.Discrete)]
    named = discrete if len(discrete) == 1 else [path for path in discrete if path[-1] == key]
    if len(named) != 1:
        raise ConfigError(f"env.choose_from={key} needs one Discrete action, or among several one with the key {key}.")
    earlier = list(leaves.values())[: list(leaves).index(named[0])]
    return sum(math.prod(leaf.shape) for leaf in earlier), int(leaves[named[0]].n)


def join_columns(leaves: Mapping[Path, spaces.Space], actions: Tree) -> np.ndarray:
    """[B, numbers]: those leaves of a batch, side by side."""
    parts = [np.asarray(at_path(actions, path)) for path in leaves]
    return np.concatenate([part.reshape(len(part), -1) for part in parts], 1)


def split_columns(leaves: Mapping[Path, spaces.Space], columns: Any) -> dict[Path, Any]:
    """The reverse, for an array or a tensor. An array's parts get their leaves' dtypes."""
    parts, start = {}, 0
    for path, leaf in leaves.items():
        end = start + math.prod(leaf.shape)
        part, start = columns[:, start:end].reshape(-1, *leaf.shape), end
        parts[path] = part.astype(leaf.dtype) if isinstance(part, np.ndarray) else part
    return parts


def with_leaves(space: spaces.Space, actions: Tree, parts: Mapping[Path, Any]) -> Tree:
    """`actions` with these parts in their places. It may be None if they are all."""
    in_order = (parts[path] if path in parts else at_path(actions, path) for path, _ in leaf_spaces(space))
    return space_map(lambda _: next(in_order), space)


def is_integer_box(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and space.dtype.kind != "f"
