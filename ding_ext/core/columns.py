"""The numbers of an observation or an action: what they are called, and how far they have ranged."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gym import spaces

from ding_ext.core.errors import ConfigError
from ding_ext.core.spaces import ACTION_MASK, BARE_OBSERVATION, ListSpace, Path, leaf_spaces
from ding_ext.core.trees import Tree, at_path


class Field(NamedTuple):
    """A leaf of a space, or of the element of a list in it."""

    path: Path
    inner: Path | None  # within the element, if `path` leads to a list
    space: spaces.Space

    @property
    def key(self) -> str:
        return ".".join(map(str, self.path + (self.inner or ())))

    def values(self, batch: Tree) -> np.ndarray:
        """[rows, *shape]. Each element of each list is a row."""
        leaf = at_path(batch, self.path)
        return np.asarray(leaf) if self.inner is None else np.concatenate([at_path(x.rows, self.inner) for x in leaf])


def fields_of(space: spaces.Space) -> list[Field]:
    """Without any action mask."""
    fields = []
    for path, leaf in leaf_spaces(space):
        parts = leaf_spaces(leaf.element) if isinstance(leaf, ListSpace) else [(None, leaf)]
        fields += [Field(path, inner, part) for inner, part in parts if ACTION_MASK not in path + (inner or ())]
    return fields


def names_of(space: spaces.Space, whole: str, given: Sequence[str] = ()) -> dict[str, list[str]]:
    """By each field's key, a name for each of its numbers. A table has those of one row, and an image has one.

    The `given` names are for all of the numbers, or for those of the rows of tables and lists.
    """
    fields, names = fields_of(space), {}
    for field in fields:
        shape, is_bare = field.space.shape, field.key in ("", BARE_OBSERVATION) or field.key[0].isdigit()
        stem = f"{whole}.{field.key}".removesuffix(BARE_OBSERVATION).rstrip(".") if is_bare else field.key
        count = shape[-1] if len(shape) in (1, 2) else 1
        names[field.key] = [stem] if count == 1 else [f"{stem}[{index}]" for index in range(count)]
    if not given:
        return names
    rows = {each.key: len(names[each.key]) for each in fields if each.inner is not None or len(each.space.shape) == 2}
    everything = {each.key: math.prod(each.space.shape) for each in fields}
    for counts in everything, rows:
        if sum(counts.values()) == len(given):
            rest = iter(given)
            return names | {key: [next(rest) for _ in range(count)] for key, count in counts.items()}
    or_a_row = f", and an item's row {sum(rows.values())}" if rows else ""
    raise ConfigError(
        f"env.obs_names has {len(given)} names, but the observation has {sum(everything.values())} numbers{or_a_row}."
    )


class Ranges:
    """The lowest and the highest value of each number. A table's rows share theirs, and so do an image's pixels."""

    def __init__(self, space: spaces.Space) -> None:
        self._fields = {field.key: field for field in fields_of(space)}
        self._batches: dict[str, np.ndarray] = {}  # [2, *a batch's shape], since a reduction at each step is slow
        self.known: dict[str, np.ndarray] = {}  # [2, ...] by each field's key, as of the last `settle`

    def add(self, obs: Tree) -> None:
        for key, field in self._fields.items():
            values = field.values(obs)
            if field.inner is not None:
                self._widen(key, values)
            elif (ends := self._batches.get(key)) is None:
                self._batches[key] = np.array([values, values])
            else:
                np.fmin(ends[0], values, out=ends[0])
                np.fmax(ends[1], values, out=ends[1])

    def settle(self) -> dict[str, np.ndarray]:
        while self._batches:
            self._widen(*self._batches.popitem())
        return {key: self.known[key] for key in self._fields if key in self.known}

    def _widen(self, key: str, values: np.ndarray) -> None:
        if values.size:
            shape = self._fields[key].space.shape
            rows = values.reshape(-1, *shape[-1:] if len(shape) < 3 else ())
            ends = np.array([np.fmin.reduce(rows), np.fmax.reduce(rows), *self.known.get(key, ())], np.float64)
            self.known[key] = np.array([ends.min(0), ends.max(0)])
