"""Spaces: slates, lists, walking a nested space beside its values, and the conversion from Gymnasium."""

import dataclasses
import math
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from gym import spaces

from ding_ext.core.errors import ConfigError
from ding_ext.core.trees import Tree, leaves

Path = tuple[str | int, ...]
ACTION_MASK = "action_mask"
BARE_OBSERVATION = "observation"  # its key, beside a mask that the env gave in `info`
LARGEST_REAL_BOUND = 1e6  # a larger one stands for "unbounded", and scaling by it would erase the signal


class SlateSpace(spaces.MultiDiscrete):
    """An ordered choice of `slate_size` distinct documents out of `num_candidates`."""

    def __init__(self, num_candidates: int, slate_size: int, seed: int | None = None) -> None:
        if slate_size > num_candidates:
            raise ConfigError(f"slate_size={slate_size} exceeds num_candidates={num_candidates}.")
        super().__init__([num_candidates] * slate_size, seed=seed)
        self.num_candidates, self.slate_size = num_candidates, slate_size

    def sample(self, mask: None = None) -> np.ndarray:
        return self.np_random.choice(self.num_candidates, self.slate_size, replace=False)

    def contains(self, x: Any) -> bool:
        return super().contains(x) and len(np.unique(x)) == self.slate_size

    def __repr__(self) -> str:
        return f"SlateSpace({self.num_candidates}, {self.slate_size})"


class ShiftedChoices(spaces.Box):
    """Gymnasium's MultiDiscrete with a `start`, which gym's lacks."""


class ListSpace(spaces.Space):
    """Any number of elements: Gymnasium's Sequence. A value is `Items`, and a batch an object array of those."""

    def __init__(self, element: spaces.Space, stacked: bool) -> None:
        super().__init__((), object)
        self.element, self.stacked = element, stacked

    def __repr__(self) -> str:
        return f"Sequence({self.element})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ListSpace) and (self.element, self.stacked) == (other.element, other.stacked)


@dataclasses.dataclass(slots=True)
class Items:
    rows: Tree  # the elements, as a batch
    count: int


def ordered_dict_space(parts: Mapping[Any, spaces.Space]) -> spaces.Dict:
    """A Dict space in the given order. gym sorts a plain dict, which puts "10" before "2"."""
    return spaces.Dict(OrderedDict(parts))


def leaf_spaces(space: spaces.Space, path: Path = ()) -> Iterator[tuple[Path, spaces.Space]]:
    """The space's leaves in order, each with the keys and indices that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from leaf_spaces(part, (*path, key))
    else:
        yield path, space


def paths(space: spaces.Space, path: Path = ()) -> Tree:
    """A tree with the space's nesting that holds each leaf's path, as a list."""
    if isinstance(space, spaces.Dict):
        return {key: paths(part, (*path, key)) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(paths(part, (*path, index)) for index, part in enumerate(space.spaces))
    return list(path)


def describe_kind(space: spaces.Space) -> str:
    """The kind of an action space, in the words that tell why a learner refuses it."""
    if isinstance(space, SlateSpace):
        return "slates"
    if isinstance(space, ListSpace):
        return "a Sequence"
    if not isinstance(space, spaces.Box):
        return type(space).__name__
    if space.dtype.kind != "f":
        return "whole numbers"
    return "continuous" if space.is_bounded() else "unbounded (a bound past env.largest_bound counts as none)"


def space_map(function: Callable[..., Any], space: spaces.Space, *values: Tree) -> Tree:
    """A tree with the space's nesting that holds `function(leaf space, *leaf values)`."""
    if space.shape is not None:  # a leaf. The checks below are slow, as gym's Dict and Tuple are abstract classes
        return function(space, *values)
    if isinstance(space, spaces.Dict):
        return {key: space_map(function, part, *(v[key] for v in values)) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(space_map(function, part, *(v[i] for v in values)) for i, part in enumerate(space.spaces))
    return function(space, *values)


def map_leaf_spaces(function: Callable[[Any], spaces.Space], space: spaces.Space) -> spaces.Space:
    if isinstance(space, spaces.Dict):
        return ordered_dict_space({key: map_leaf_spaces(function, part) for key, part in space.spaces.items()})
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([map_leaf_spaces(function, part) for part in space.spaces])
    return function(space)


def mask_values(obs: Tree) -> np.ndarray | None:
    """[B, size]: a Dict observation's `action_mask` as it is, with its parts side by side."""
    if not isinstance(obs, dict) or (mask := obs.get(ACTION_MASK)) is None:
        return None
    parts = [np.reshape(part, (len(part), math.prod(np.shape(part)[1:]))) for part in leaves(mask)]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, 1)


def action_mask(obs: Tree) -> np.ndarray | None:
    """[B, actions] bool: the legal ones of Discrete actions, where a Dict observation gives them."""
    return None if (mask := mask_values(obs)) is None else mask.astype(bool, copy=False)


def has_action_mask(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Dict) and ACTION_MASK in space.spaces


def with_float32(space: spaces.Space) -> spaces.Space:
    """The same space with float32 for every float, as DI-engine expects."""

    def narrowed(leaf: spaces.Space) -> spaces.Space:
        if not isinstance(leaf, spaces.Box) or leaf.dtype.kind != "f":
            return leaf
        with np.errstate(over="ignore"):
            return spaces.Box(leaf.low.astype(np.float32), leaf.high.astype(np.float32), leaf.shape)

    return map_leaf_spaces(narrowed, space)


def kinds_of(space: Any) -> set[str]:
    """The names of its classes, which gym and Gymnasium share."""
    return {kind.__name__ for kind in type(space).__mro__}


def to_gym(space: Any) -> spaces.Space:
    """The gym equivalent of a Gymnasium space, with float32 for every float. A gym space passes through."""
    return space if isinstance(space, spaces.Space) else with_float32(in_own_dtypes(space))


def in_own_dtypes(space: Any) -> spaces.Space:
    """The gym equivalent of a Gymnasium space, exactly."""
    if isinstance(space, spaces.Space):
        return space
    kinds = kinds_of(space)
    if "Box" in kinds:
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if "Discrete" in kinds:
        discrete = spaces.Discrete(int(space.n), start=int(space.start))
        discrete.dtype = space.dtype
        return discrete
    if "MultiBinary" in kinds:
        return spaces.MultiBinary(space.n)
    if "MultiDiscrete" in kinds and not space.start.any():
        return spaces.MultiDiscrete(space.nvec, space.dtype)
    if "MultiDiscrete" in kinds:
        return ShiftedChoices(space.start, space.start + (space.nvec - 1), space.shape, space.dtype)
    if "Dict" in kinds:
        return ordered_dict_space({key: in_own_dtypes(part) for key, part in space.spaces.items()})
    if "Tuple" in kinds:
        return spaces.Tuple([in_own_dtypes(part) for part in space.spaces])
    if "Sequence" in kinds:
        return ListSpace(in_own_dtypes(space.feature_space), space.stack)
    raise ConfigError(
        f"The space {space} is not supported. Use Box, Discrete, MultiBinary, MultiDiscrete, Dict or Tuple."
    )
