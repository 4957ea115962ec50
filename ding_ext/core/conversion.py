"""Converting between an env and us: its spaces, then observations one way and actions the other."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from gym import spaces

from ding_ext.core.errors import ConfigError, EnvError
from ding_ext.core.spaces import (
    LARGEST_REAL_BOUND,
    Items,
    ListSpace,
    Path,
    in_own_dtypes,
    kinds_of,
    leaf_spaces,
    map_leaf_spaces,
    ordered_dict_space,
    space_map,
)
from ding_ext.core.trees import Tree, at_path, take, tree_map

_READABLE = {"Box", "Discrete", "MultiBinary", "MultiDiscrete"}


def readable_part(space: Any, ignore: Collection[str] = ()) -> tuple[spaces.Space, list[str]]:
    """The gym space of what a network reads of an observation, and the names of the other parts that may vary.

    Those that `ignore` names, by keys joined with dots, are left out and not listed. `*` names all but arrays.
    A Tuple that loses a part becomes a Dict of the other indices.
    """
    unreadable: list[str] = []

    def keep(space: Any, path: Path, in_list: bool = False) -> spaces.Space | None:
        kinds, name = kinds_of(space), ".".join(map(str, path))
        if name in ignore or ("*" in ignore and not kinds & {*_READABLE, "Dict", "Tuple"}):
            return None
        if kinds & _READABLE:
            return in_own_dtypes(space)
        if hasattr(space, "feature_space") and not in_list:
            element = keep(space.feature_space, path, in_list=True)
            return None if element is None else ListSpace(element, space.stack)
        if not kinds & {"Dict", "Tuple"}:
            if not _is_constant(space):
                unreadable.append(name)
            return None
        parts = space.spaces.items() if "Dict" in kinds else enumerate(space.spaces)
        kept = {key: part for key, given in parts if (part := keep(given, (*path, key), in_list)) is not None}
        if "Tuple" in kinds and len(kept) == len(space.spaces):
            return spaces.Tuple(list(kept.values()))
        return ordered_dict_space(kept) if kept else None

    if (readable := keep(space, ())) is None:
        raise ConfigError(
            f"The observation space {space} is not supported. Turn it into numbers with env.wrappers: a Box, Discrete, "
            "MultiBinary or MultiDiscrete, or a Dict, Tuple or Sequence of those."
        )
    return readable, unreadable


def _is_constant(space: Any) -> bool:
    """Whether it is a space of texts that has only one, which a policy loses nothing by not reading."""
    with contextlib.suppress(Exception):
        samples = [space.sample() for _ in range(50)]
        return isinstance(samples[0], str) and len(set(samples)) == 1
    return False


def without_huge_bounds(space: spaces.Space, limit: float = LARGEST_REAL_BOUND) -> spaces.Space:
    """An action space in which a bound that only stands for "none" is infinite."""

    def opened(leaf: spaces.Space) -> spaces.Space:
        if not isinstance(leaf, spaces.Box) or leaf.dtype.kind != "f":
            return leaf
        wide = leaf.high / 2 - leaf.low / 2 >= limit / 2
        low = np.where(wide & (leaf.low <= -limit), -np.inf, leaf.low).astype(leaf.dtype)
        high = np.where(wide & (leaf.high >= limit), np.inf, leaf.high).astype(leaf.dtype)
        return spaces.Box(low, high, leaf.shape, leaf.dtype)

    return map_leaf_spaces(opened, space)


def fit(space: spaces.Space, obs: Tree, path: Path = (), batch: tuple[int, ...] = ()) -> Tree:
    """A copy of an observation, or a `batch`, in the space's nesting, dtypes and shapes. A misfit is an EnvError."""
    if space.shape is not None:
        return _fit_leaf(space, obs, path, batch + space.shape)
    parts = {key: fit(part, _part(obs, key, path), (*path, key), batch) for key, part in _parts(space, obs, path)}
    return parts if isinstance(space.spaces, Mapping) else tuple(parts.values())


def stack_fitted(space: spaces.Space, observations: Sequence[Tree]) -> Tree:
    """A batch of observations that `fit` has given."""
    if space.shape is not None:
        return np.array(observations)
    keys = space.spaces.items() if isinstance(space.spaces, Mapping) else enumerate(space.spaces)
    parts = {key: stack_fitted(part, [obs[key] for obs in observations]) for key, part in keys}
    return parts if isinstance(space.spaces, Mapping) else tuple(parts.values())


def join_lists(space: ListSpace, lists: Iterable[Any]) -> tuple[Tree, np.ndarray]:
    """The elements of a batch of lists as one batch, and their number in each list."""
    lists = [fit(space, each) for each in lists]
    joined = tree_map(lambda *parts: np.concatenate(parts), *(items.rows for items in lists))
    return joined, np.array([items.count for items in lists])


def split_into_lists(joined: Tree, counts: np.ndarray) -> np.ndarray:
    ends = zip(np.cumsum(counts).tolist(), counts.tolist(), strict=True)
    return np.array([Items(take(joined, slice(end - count, end)), count) for end, count in ends])


def action_converter(
    space: Any, discrete_shape: tuple[int, ...] = (), batch: tuple[int, ...] = ()
) -> Callable[[Tree], Tree]:
    """A function from one of our actions to the same one in `space`, which is the env's own, of either library."""
    kinds = kinds_of(space)
    if "Dict" in kinds:
        named = {key: action_converter(part, discrete_shape, batch) for key, part in space.spaces.items()}
        return lambda action: {key: convert(action[key]) for key, convert in named.items()}
    if "Tuple" in kinds:
        ordered = [action_converter(part, discrete_shape, batch) for part in space.spaces]
        return lambda action: tuple(convert(part) for convert, part in zip(ordered, action, strict=True))
    if kinds & {"Sequence", "ListSpace"}:
        convert_list = _list_converter(space)
        return (lambda lists: tuple(map(convert_list, lists))) if batch else convert_list
    if "Discrete" in kinds and not batch:
        return (lambda action: np.full(discrete_shape, action, np.int64)) if discrete_shape else int
    if space.shape is None:
        raise ConfigError(f"No learner takes the actions {space}. Change them with env.wrappers.")
    dtype, shape = space.dtype, batch + space.shape

    def convert(action: Any) -> np.ndarray:
        return np.array(action, dtype).reshape(shape)

    if "Box" not in kinds or dtype != np.float64:
        return convert
    with np.errstate(over="ignore"):
        low32, high32 = space.low.astype(np.float32), space.high.astype(np.float32)

    def convert_exactly(action: Any) -> np.ndarray:
        """Our float32 bound may lie just outside the real one, and stands for it."""
        action = convert(action)
        return np.where(action == low32, space.low, np.where(action == high32, space.high, action))

    return convert if (low32 == space.low).all() and (high32 == space.high).all() else convert_exactly


def _list_converter(space: Any) -> Callable[[Items], Tree]:
    element, stacked = (
        (space.element, space.stacked) if isinstance(space, ListSpace) else (space.feature_space, space.stack)
    )
    convert = action_converter(element, batch=(-1,) if stacked else ())
    if stacked:
        return lambda items: convert(items.rows)
    return lambda items: tuple(convert(take(items.rows, index)) for index in range(items.count))


def _parts(space: spaces.Space, obs: Tree, path: Path) -> Any:
    if isinstance(space.spaces, Mapping):
        return space.spaces.items()
    if hasattr(obs, "__len__") and len(obs) != len(space.spaces):
        raise _misfit(path, f"has {len(obs)} parts", space)
    return enumerate(space.spaces)


def _part(obs: Tree, key: str | int, path: Path) -> Tree:
    try:
        return obs[key]
    except (LookupError, TypeError):
        raise EnvError(f"The env's {_name((*path, key))} is missing.") from None


def _fit_leaf(space: spaces.Space, value: Any, path: Path, shape: tuple[int, ...]) -> Any:
    if space.dtype.kind == "O":
        return np.array([_fit_list(space, each, path) for each in value]) if shape else _fit_list(space, value, path)
    whole = space.dtype.kind != "f"
    try:
        array = np.array(value) if whole else np.array(value, space.dtype)
    except (TypeError, ValueError):
        raise _misfit(path, f"is {value!r:.80}", space) from None
    if array.shape != shape:
        # Only axes of length 1 may come and go: any other reshaping would move values about.
        if array.squeeze().shape != tuple(length for length in shape if length != 1):
            raise _misfit(path, f"has the shape {array.shape}", space)
        array = array.reshape(shape)
    if not whole:
        return array
    if array.dtype.kind not in "biuf":
        raise _misfit(path, f"is {value!r:.80}", space)
    with np.errstate(invalid="ignore"):
        typed = array.astype(space.dtype, copy=False)
    if (typed is not array and not np.array_equal(typed, array)) or not _in_range(space, typed):
        raise _misfit(path, f"is {np.array2string(array, threshold=12)}", space)
    return typed


def _fit_list(space: ListSpace, value: Any, path: Path) -> Items:
    """It may be stacked or not, whatever the space says."""
    if isinstance(value, Items):
        return value
    element = space.element
    stacked = isinstance(value, np.ndarray | Mapping) or (space.stacked and isinstance(element, spaces.Tuple))
    try:
        count = len(at_path(value, next(leaf_spaces(element))[0]) if stacked and len(value) else value)
    except (LookupError, TypeError):
        raise _misfit(path, f"is {value!r:.80}", space) from None
    if not count:
        return Items(space_map(lambda leaf: np.zeros((0, *leaf.shape), leaf.dtype), element), 0)
    if stacked:
        return Items(fit(element, value, path, (count,)), count)
    return Items(stack_fitted(element, [fit(element, each, path) for each in value]), count)


def _in_range(space: spaces.Space, values: np.ndarray) -> bool:
    """Values slightly outside a Box are ordinary. Outside the other spaces, they would be read as something else."""
    if isinstance(space, spaces.Box):
        return True
    if isinstance(space, spaces.Discrete):
        low, high = (values.item(),) * 2 if values.size == 1 else (values.min(), values.max())
        return space.start <= low and high < space.start + space.n
    return bool(((values >= 0) & (values < getattr(space, "nvec", 2))).all())


def _misfit(path: Path, problem: str, space: spaces.Space) -> EnvError:
    described = f"a Box of {space.dtype} with the shape {space.shape}" if isinstance(space, spaces.Box) else space
    return EnvError(f"The env's {_name(path)} {problem}, which does not fit its space, {described}.")


def _name(path: Path) -> str:
    return "observation" + "".join(f"[{key!r}]" for key in path)
