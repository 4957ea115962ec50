"""Which parts of an observation and an action belong to items, such as the products of a shop."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gym import spaces

from ding_ext.core.actions import Choices, choice_leaves, value_range
from ding_ext.core.conversion import join_lists, split_into_lists
from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.core.spaces import (
    ACTION_MASK,
    ListSpace,
    Path,
    SlateSpace,
    has_action_mask,
    leaf_spaces,
    map_leaf_spaces,
    mask_values,
    space_map,
)
from ding_ext.core.trees import Tree, at_path, take, tree_map


class ItemLayout(ABC):
    """A batch has a slot for each item of its longest row. Actions and masks by slot are [B, slots, ...]."""

    paths: list[Path]  # the leaves of the observation that hold the items
    element: spaces.Space  # what is observed of one item
    one: Task  # with the action of one item, and any mask for that
    count: int | None = None  # of the items, unless it varies

    @abstractmethod
    def elements(self, obs: Tree) -> tuple[Tree, np.ndarray]:
        """All items of a batch as one batch of `element`, and their number in each row."""

    @abstractmethod
    def mask(self, obs: Tree, slots: int) -> np.ndarray | None: ...

    @abstractmethod
    def to_env(self, by_slot: Tree, obs: Tree) -> Tree: ...

    @abstractmethod
    def by_slot(self, actions: Tree) -> Tree: ...


class StackedItems(ItemLayout):
    """Every part of the action, and some parts of the observation, have the items along their first axis."""

    count: int

    def __init__(self, task: Task, paths: list[Path]) -> None:
        self.task, self.paths = task, paths
        self.count = at_path(task.observation_space, paths[0]).shape[0]
        self.one = self.resized(1)
        self.element = spaces.Tuple([at_path(self.one.observation_space, path) for path in paths])
        self.alike = self.resized(self.count).action_space == task.action_space  # in the bounds of their actions

    def resized(self, count: int) -> Task:
        """The task with so many items, each with the widest bounds of any."""

        def resize(leaf: spaces.Space) -> spaces.Space:
            return _with_length(leaf, leaf.shape[0] * count // self.count)

        observations, actions, own = self.task.observation_space, self.task.action_space, self.task.interface
        leaves = (resize(leaf) if self.grows(path) else leaf for path, leaf in leaf_spaces(observations))
        return self.task._replace(
            observation_space=map_leaf_spaces(lambda _: next(leaves), observations),
            action_space=map_leaf_spaces(resize, actions),
            interface=own._replace(action_space=own.action_space and map_leaf_spaces(resize, own.action_space)),
        )

    def grows(self, path: Path) -> bool:
        """Whether that leaf of the observation does, with the number of items."""
        return path in self.paths or path[:1] == (ACTION_MASK,)

    def elements(self, obs: Tree) -> tuple[Tree, np.ndarray]:
        parts = [np.asarray(at_path(obs, path)) for path in self.paths]
        rows, count = parts[0].shape[:2]
        return tuple(part.reshape(rows * count, -1) for part in parts), np.full(rows, count)

    def mask(self, obs: Tree, slots: int) -> np.ndarray | None:
        return None if (mask := mask_values(obs)) is None else np.concatenate(self.split_mask(mask, slots), 2)

    def split_mask(self, mask: Any, count: int) -> list[Any]:
        """An array or tensor [B, size] covers one part of the action after the other. Returns [B, count, *] of each."""
        choices = choice_leaves(self.one.action_space).values()
        sizes = [int(Choices(leaf).sizes.sum()) for leaf in choices] or [_mask_size(self.one)]
        if sum(sizes) != _mask_size(self.one):  # then a switch has one entry
            sizes = [size // (1 + isinstance(x, spaces.MultiBinary)) for size, x in zip(sizes, choices, strict=True)]
        ends = zip(np.cumsum(sizes).tolist(), sizes, strict=True)
        return [mask[:, (end - size) * count : end * count].reshape(-1, count, size) for end, size in ends]

    def to_env(self, by_slot: Tree, obs: Tree) -> Tree:
        def within(leaf: spaces.Space, values: np.ndarray) -> np.ndarray:
            return values[:, :, 0] if self.alike else values[:, :, 0].clip(*bounds(leaf)).astype(leaf.dtype)

        return space_map(within, self.task.action_space, by_slot)

    def by_slot(self, actions: Tree) -> Tree:
        return tree_map(lambda part: np.asarray(part)[:, :, None], actions)


class ListedItems(ItemLayout):
    """The items are the elements of a Sequence, and the action is a Sequence as long. An element may hold a mask."""

    def __init__(self, task: Task) -> None:
        lists = {path: leaf for path, leaf in leaf_spaces(task.observation_space) if isinstance(leaf, ListSpace)}
        self.paths = list(lists) if task.act_on is None else [(task.act_on,)]
        if len(self.paths) != 1 or self.paths[0] not in lists:
            known = ", ".join(str(path[0]) for path in lists if len(path) == 1) or "none"
            raise ConfigError(
                f"With a Sequence action, env.act_on={task.act_on} must be the key of a Sequence in a Dict "
                f"observation. It has {known}."
            )
        if has_action_mask(task.observation_space):
            raise ConfigError(f"With a Sequence action, give each element of the list its own key {ACTION_MASK}.")
        self._space, self._actions = lists[self.paths[0]], task.action_space
        self.element = self._space.element
        self.one = Task(self.element, self._actions.element)

    def elements(self, obs: Tree) -> tuple[Tree, np.ndarray]:
        return join_lists(self._space, at_path(obs, self.paths[0]))

    def mask(self, obs: Tree, slots: int) -> np.ndarray | None:
        if not has_action_mask(self.element):
            return None
        elements, counts = self.elements(obs)
        masks = np.ones((len(counts), slots, _mask_size(self.one)), np.int8)
        masks[np.arange(slots) < counts[:, None]] = mask_values(elements)
        return masks

    def to_env(self, by_slot: Tree, obs: Tree) -> Tree:
        counts = self.elements(obs)[1]
        return split_into_lists(take(by_slot, np.nonzero(np.arange(counts.max()) < counts[:, None])), counts)

    def by_slot(self, actions: Tree) -> Tree:
        """An empty slot repeats another's action."""
        joined, counts = join_lists(self._actions, actions)
        places = (np.cumsum(counts) - counts)[:, None] + np.arange(counts.max())
        return take(joined, np.minimum(places, counts.sum() - 1))


def find_items(task: Task) -> ItemLayout | None:
    """None where the spaces show no items."""
    if isinstance(task.action_space, ListSpace):
        return ListedItems(task)
    lengths = {() if isinstance(x, SlateSpace) else x.shape[:1] for _, x in leaf_spaces(task.action_space)}
    if len(lengths) > 1 or (length := lengths.pop()) < (2,):
        return None
    leaves = [(path, leaf) for path, leaf in leaf_spaces(task.observation_space) if path[:1] != (ACTION_MASK,)]
    if not (paths := [path for path, leaf in leaves if leaf.shape[:1] == length]):
        return None
    items = StackedItems(task, paths)
    is_ragged = any(np.ptp(Choices(leaf).sizes) for leaf in choice_leaves(task.action_space).values())
    return None if has_action_mask(task.observation_space) and is_ragged and not items.alike else items


def bounds(leaf: spaces.Space) -> np.ndarray:
    """[2, *shape]: the lowest and the highest value of each number."""
    return (
        np.array([leaf.low, leaf.high]) if isinstance(leaf, spaces.Box) else value_range(leaf).reshape(2, *leaf.shape)
    )


def _with_length(leaf: spaces.Space, length: int) -> spaces.Space:
    shape, (low, high) = (length, *leaf.shape[1:]), bounds(leaf)
    low, high = (np.broadcast_to(bound, shape) for bound in (low.min(0), high.max(0)))
    if isinstance(leaf, spaces.Box):
        return type(leaf)(low, high, shape, leaf.dtype)
    if isinstance(leaf, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(high + 1, leaf.dtype)
    return spaces.MultiBinary(shape if shape[1:] else length)


def _mask_size(task: Task) -> int:
    return sum(math.prod(leaf.shape) for _, leaf in leaf_spaces(task.observation_space[ACTION_MASK]))
