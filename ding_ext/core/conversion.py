"""Converting between an env and us: its spaces, then observations one way and actions the other."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gym import spaces

from ding_ext.core.errors import ConfigError, EnvError
from ding_ext.core.spaces import LARGEST_REAL_BOUND, Path, kinds_of, ordered_dict_space, to_gym
from ding_ext.core.trees import Tree

_READABLE = {"Box", "Discrete", "MultiBinary", "MultiDiscrete"}


def readable_part(space: Any) -> tuple[spaces.Space, list[str]]:
    """The gym space of all that a network can read of an observation, and the names of what it cannot, such as text.

    A Tuple that loses a part becomes a Dict of the other indices.
    """
    left_out: list[str] = []

    def keep(space: Any, path: Path) -> spaces.Space | None:
        kinds = kinds_of(space)
        if kinds & _READABLE:
            return to_gym(space)
        if not kinds & {"Dict", "Tuple"}:
            left_out.append(_name(path))
            return None
        parts = space.spaces.items() if "Dict" in kinds else enumerate(space.spaces)
        kept = {key: part for key, given in parts if (part := keep(given, (*path, key))) is not None}
        if "Tuple" in kinds and len(kept) == len(space.spaces):
            return spaces.Tuple(list(kept.values()))
        return ordered_dict_space(kept) if kept else None

    if (readable := keep(space, ())) is None:
        raise ConfigError(
            f"The observation space {space} is not supported. Use Box, Discrete, MultiBinary, MultiDiscrete, or a "
            "Dict or a Tuple that holds one."
        )
    return readable, left_out


def without_huge_bounds(space: spaces.Space, limit: float = LARGEST_REAL_BOUND) -> spaces.Space:
    """An action space in which a bound that only stands for "none" is infinite."""
    if isinstance(space, spaces.Dict):
        return ordered_dict_space({key: without_huge_bounds(part, limit) for key, part in space.spaces.items()})
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([without_huge_bounds(part, limit) for part in space.spaces])
    if not isinstance(space, spaces.Box) or space.dtype.kind != "f":
        return space
    wide = space.high / 2 - space.low / 2 >= limit / 2
    low = np.where(wide & (space.low <= -limit), -np.inf, space.low).astype(space.dtype)
    high = np.where(wide & (space.high >= limit), np.inf, space.high).astype(space.dtype)
    return spaces.Box(low, high, space.shape, space.dtype)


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
    if "Discrete" in kinds and not batch:
        return (lambda action: np.full(discrete_shape, action, np.int64)) if discrete_shape else int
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


def success_in(info: Mapping[str, Any]) -> float | None:
    """What Gymnasium's two conventional keys say, if anything."""
    for key in "is_success", "success":
        if (value := info.get(key)) is not None and np.asarray(value).dtype.kind in "biuf":
            return float(np.mean(value))
    return None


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


def _fit_leaf(space: spaces.Space, value: Any, path: Path, shape: tuple[int, ...]) -> np.ndarray:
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
