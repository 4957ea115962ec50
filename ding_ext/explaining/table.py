"""Decisions as rows of named numbers. Over items, each item is a row, with its own numbers and those that all share."""

import copy
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gym import spaces

from ding_ext.core.actions import ActionScale
from ding_ext.core.columns import Field, fields_of, names_of
from ding_ext.core.errors import ConfigError
from ding_ext.core.items import find_items
from ding_ext.core.protocols import Task
from ding_ext.core.spaces import Items, Path, SlateSpace, has_action_mask
from ding_ext.core.trees import Tree, at_path

_MOST_INPUTS, _MOST_ACTIONS, _FEW = 200, 32, 4


class Column(NamedTuple):
    name: str
    field: Field
    place: tuple[int, ...]  # within the field, or within an item's part of it
    is_stacked: bool  # whether the field's first axis is the item
    texts: Sequence[str] = ()  # what its values stand for, where a log had text

    def spell(self, value: float) -> str:
        return self.texts[int(value)] if self.texts else f"{value:g}"

    @property
    def at(self) -> tuple[Any, ...]:
        return *[slice(None)] * (1 + self.is_stacked), *self.place


class Table:
    def __init__(self, task: Task, names: Sequence[Sequence[str]], is_over_items: bool = False) -> None:
        self.task, self.action_space = task, task.interface.action_space or task.action_space
        self.items = _item_paths(task, is_over_items)  # the leaves of the observation that hold any
        self.inputs = _columns(task.observation_space, "obs", names[0], self.items)
        action_paths = [field.path for field in fields_of(self.action_space)]
        self.actions = _columns(self.action_space, "action", names[1], action_paths if self.items else [])
        if reason := self._obstacle():
            raise cannot_explain(reason)

    def _obstacle(self) -> str | None:
        if isinstance(self.action_space, SlateSpace):
            return "it ranks slates, which are no function of a few numbers"
        if any(len(column.place) > 2 for column in self.inputs):
            return "it sees images, and a single pixel has no meaning"
        if any(column.field.inner is not None and column.field.path not in self.items for column in self.inputs):
            return "it reads a list of changing length, for whose elements it has no action each"
        if not 0 < len(self.inputs) <= _MOST_INPUTS or len(self.actions) > _MOST_ACTIONS:
            sizes = f"{len(self.inputs):,} inputs and {len(self.actions):,} actions"
            return f"it has {sizes}, where a page can show from 1 to {_MOST_INPUTS} and {_MOST_ACTIONS}"
        is_masked = has_action_mask(self.task.observation_space) or any(
            has_action_mask(getattr(at_path(self.task.observation_space, path), "element", None)) for path in self.items
        )
        if is_masked and not isinstance(self.action_space, spaces.Discrete):
            return "its action has a mask and several parts, and a small rule can keep only one part legal"
        return None

    def inputs_of(self, obs: Tree) -> np.ndarray:
        """[rows, inputs]."""
        columns = _read(self.inputs, obs)
        if self.items:
            counts = [x.count if isinstance(x, Items) else len(x) for x in at_path(obs, self.items[0])]
            is_own = [column.field.path in self.items for column in self.inputs]
            columns = [x if own else x.repeat(counts) for x, own in zip(columns, is_own, strict=True)]
        return np.column_stack(columns)

    def actions_of(self, actions: Tree) -> np.ndarray:
        """[rows, actions], in the env's own units."""
        if self.task.interface.rescaled:
            actions = ActionScale(self.action_space).to_env(actions.reshape(len(actions), -1))
        return np.column_stack(_read(self.actions, actions))


def cannot_explain(reason: str) -> ConfigError:
    return ConfigError(f"This policy cannot be explained: {reason}.")


def _item_paths(task: Task, is_over_items: bool) -> list[Path]:
    """A vector may be as long as the action by chance. With a few numbers, a formula for each says more."""
    if (items := find_items(task)) is None:
        return []
    shapes = [at_path(task.observation_space, path).shape for path in items.paths]
    return items.paths if any(len(shape) != 1 or (is_over_items and shape[0] > _FEW) for shape in shapes) else []


def shuffled(obs: Tree, column: Column, rng: np.random.Generator) -> Tree:
    """A copy in which the column has its values in a random order."""
    obs, field = copy.deepcopy(obs), column.field
    values, leaf = rng.permutation(field.values(obs)[column.at].ravel()), at_path(obs, field.path)
    for array in [leaf] if field.inner is None else [at_path(each.rows, field.inner) for each in leaf]:
        part = array[column.at]
        part.flat, values = values[: part.size], values[part.size :]
    return obs


def _columns(space: Any, whole: str, given: Sequence[str], items: Sequence[Path]) -> list[Column]:
    columns, names = [], names_of(space, whole, given)
    for field in fields_of(space):
        is_stacked = field.path in items and field.inner is None
        shape, own = field.space.shape[is_stacked:], names[field.key]
        if is_stacked and not shape:  # its names are the items' own
            own = [field.key or whole]
        for at, place in enumerate(np.ndindex(shape)):
            row = "".join(f"[{each}]" for each in place[:-1]) if len(own) < math.prod(shape) else ""
            columns.append(Column(own[at % len(own)] + row, field, place, is_stacked))
    return columns


def _read(columns: Sequence[Column], batch: Tree) -> list[np.ndarray]:
    return [column.field.values(batch)[column.at].ravel().astype(np.float64) for column in columns]
