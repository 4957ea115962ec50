"""Action masks that an env gives beside its observations, as one flat key of those."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gym import spaces

from ding_ext.core.actions import Choices, choice_leaves
from ding_ext.core.spaces import ACTION_MASK, BARE_OBSERVATION, ordered_dict_space
from ding_ext.core.trees import Tree, leaves


def flat_mask(mask: Any, actions: spaces.Space, batch: tuple[int, ...] = ()) -> np.ndarray:
    """[*batch, size]. The mask may be nested as the actions are, and lack the parts that are free."""
    if isinstance(actions, spaces.Dict | spaces.Tuple) and isinstance(mask, Mapping | tuple):
        parts = [_part_of(mask, path, leaf, batch) for path, leaf in choice_leaves(actions).items()]
        if any(part.dtype != bool for part in parts):
            parts = [_as_numbers(part) for part in parts]
    else:
        parts = list(leaves(mask))
    return np.concatenate([np.reshape(part, (*batch, -1)) for part in parts], -1)


def with_mask_space(observations: spaces.Space, actions: spaces.Space, first: np.ndarray) -> spaces.Dict:
    """Whole numbers that are too few to cover every value are Gymnasium's for a MultiBinary: 0, 1 or 2."""
    size, values = first.shape[-1], sum(Choices(leaf).sizes.sum() for leaf in choice_leaves(actions).values())
    three_valued = size < values and first.dtype != bool
    mask = spaces.Box(0, 2, (size,), np.int8) if three_valued else spaces.MultiBinary(size)
    parts = dict(observations.spaces) if isinstance(observations, spaces.Dict) else {BARE_OBSERVATION: observations}
    return ordered_dict_space(parts | {ACTION_MASK: mask})


def with_mask(obs: Tree, mask: np.ndarray, space: spaces.Dict, bare: bool) -> Tree:
    """`space` is that of the result."""
    if isinstance(leaf := space[ACTION_MASK], spaces.MultiBinary):
        mask = mask != 0
    elif isinstance(leaf, spaces.Box) and leaf.dtype.kind != "f" and leaf.high.min() == 2:
        mask = _as_numbers(mask)
    return {**({BARE_OBSERVATION: obs} if bare else obs), ACTION_MASK: mask}


def _as_numbers(mask: np.ndarray) -> np.ndarray:
    """True only allows a switch to be on, where Gymnasium's 1 would force it."""
    return np.int8(2) * mask if mask.dtype == bool else mask


def _part_of(mask: Any, path: tuple[Any, ...], leaf: spaces.Space, batch: tuple[int, ...]) -> np.ndarray:
    for key in path:
        mask = None if mask is None else mask.get(key) if isinstance(mask, Mapping) else mask[key]
    if mask is not None:
        return flat_mask(mask, leaf, batch)
    if isinstance(leaf, spaces.MultiBinary):
        return np.full((*batch, math.prod(leaf.shape)), 2, np.int8)
    return np.ones((*batch, Choices(leaf).sizes.sum()), bool)
