"""The baseline for any action space."""

import copy
import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from gym import spaces

from ding_ext.core.actions import Choices
from ding_ext.core.errors import ConfigError, NoLegalActionError
from ding_ext.core.protocols import Task
from ding_ext.core.spaces import SlateSpace, action_mask, space_map, to_gym
from ding_ext.core.trees import Tree, batch_size, leaves, stack
from ding_ext.policies.base import Extras, Policy, PolicySettings


class RandomSettings(PolicySettings):
    ignore_action_bounds: bool = False  # draw Box actions from three times their range, to test an env's clipping


class RandomPolicy(Policy):
    """Uniform over the legal actions. A side of a Box that has no bound is exponential, and two are normal."""

    settings_class = RandomSettings
    saved = ("_rng",)

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        config: Mapping[str, Any] | None = None,
        *,
        ignore_action_bounds: bool = False,
        seed: int | None = None,
    ) -> None:
        """`config` is RLlib's way to give the two keywords. Its other keys are for RLlib's trainers."""
        ignore_action_bounds = (config or {}).get("ignore_action_bounds", ignore_action_bounds)
        seed = (config or {}).get("seed", seed)
        self.observation_space, self.action_space = observation_space, to_gym(action_space)
        self._rng = np.random.default_rng(seed)
        self._parts = space_map(lambda leaf: _distribution(leaf, ignore_action_bounds), self.action_space)

    @classmethod
    def build(cls, task: Task, settings: Any, seed: int) -> Self:
        return cls(
            task.observation_space, task.action_space, ignore_action_bounds=settings.ignore_action_bounds, seed=seed
        )

    def compute_actions(self, obs: Tree = None, state: Tree = None, *, obs_batch: Tree = None) -> tuple[Tree, Extras]:
        """RLlib calls the observations `obs_batch`, and may list them."""
        if obs_batch is not None:
            obs = stack(obs_batch) if isinstance(obs_batch, list) else obs_batch
        if (legal := self._legal(obs)) is not None:
            return self._choices.to_env(np.where(legal, self._rng.random(legal.shape), -1).argmax(2)), {}
        rows = batch_size(obs)
        return space_map(lambda _, part: part.sample(self._rng, rows), self.action_space, self._parts), {}

    def compute_log_likelihoods(self, actions: Tree, obs_batch: Tree = None, **_: Any) -> np.ndarray:
        """[B], and -inf for an action that this policy never takes."""
        if (legal := self._legal(obs_batch)) is not None:
            allowed = self._choices.allows(np.asarray(actions), action_mask(obs_batch))
            return np.where(allowed, -np.log(legal.sum(2)).sum(1), -np.inf)

        def of_leaf(space: spaces.Space, part: Any, action: Any) -> np.ndarray:
            return part.log_likelihood(np.reshape(action, (len(action), int(np.prod(space.shape)))))

        return np.sum(list(leaves(space_map(of_leaf, self.action_space, self._parts, actions))), axis=0)

    def for_evaluation(self, seed: int) -> Self:
        view = copy.copy(self)
        view._rng = np.random.default_rng(seed)
        return view

    @functools.cached_property
    def _choices(self) -> Choices:
        return Choices(self.action_space)

    def _legal(self, obs: Tree) -> np.ndarray | None:
        """[B, choices, values], if the observations have a mask."""
        mask = action_mask(obs)
        if mask is None or not Choices.describes(self.action_space):
            return None
        legal = self._choices.legal(mask)
        if not legal.any(2).all():
            raise NoLegalActionError
        return legal


class _Integers:
    def __init__(self, low: Any, high: Any, shape: tuple[int, ...], dtype: Any) -> None:
        self._low, self._high = (np.broadcast_to(bound, shape).astype(dtype).ravel() for bound in (low, high))
        self._shape, self._dtype = shape, dtype

    def sample(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        values = rng.integers(self._low, self._high, (rows, len(self._low)), self._dtype, endpoint=True)
        return values.reshape(rows, *self._shape)

    def log_likelihood(self, x: np.ndarray) -> np.ndarray:
        inside = ((x >= self._low) & (x <= self._high) & (np.floor(x, dtype=float) == x)).all(1)
        return np.where(inside, -np.log(self._high.astype(float) - self._low + 1).sum(), -np.inf)


class _Slates:
    def __init__(self, space: SlateSpace) -> None:
        self._n, self._k = space.num_candidates, space.slate_size

    def sample(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        return rng.random((rows, self._n)).argsort(1)[:, : self._k]

    def log_likelihood(self, x: np.ndarray) -> np.ndarray:
        legal = np.isin(x, np.arange(self._n)).all(1) & (np.diff(np.sort(x, 1), axis=1) != 0).all(1)
        return np.where(legal, -np.log(self._n - np.arange(self._k)).sum(), -np.inf)


class _Reals:
    def __init__(self, low: np.ndarray, high: np.ndarray, dtype: Any) -> None:
        self._shape, self._dtype = low.shape, dtype
        self._low, self._high = low.astype(dtype).astype(float).ravel(), high.astype(dtype).astype(float).ravel()
        below, above = np.isfinite(self._low), np.isfinite(self._high)
        self._kinds = [below & above, below, above]
        self._start, self._end = np.where(below, self._low, 0), np.where(above, self._high, 0)

    def sample(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        shape = (rows, len(self._low))
        share, tail = rng.random(shape), rng.standard_exponential(shape)
        choices = [self._start * (1 - share) + self._end * share, self._start + tail, self._end - tail]
        values = np.select(self._kinds, choices, rng.standard_normal(shape)).clip(self._low, self._high)
        return values.astype(self._dtype).reshape(rows, *self._shape)

    def log_likelihood(self, x: np.ndarray) -> np.ndarray:
        x, width = x.astype(float), self._end - self._start
        uniform = -np.log(np.where(width > 0, width, 1))  # a dimension with one value is certain
        normal = -(x**2 + np.log(2 * np.pi)) / 2
        densities = np.select(self._kinds, [uniform, self._start - x, x - self._end], normal)
        return np.where((x >= self._low) & (x <= self._high), densities, -np.inf).sum(1)


def _distribution(space: spaces.Space, ignore_bounds: bool) -> _Integers | _Slates | _Reals:
    if isinstance(space, SlateSpace):
        return _Slates(space)
    if isinstance(space, spaces.Discrete):
        return _Integers(space.start, space.start + space.n - 1, (), np.int64)
    if isinstance(space, spaces.MultiDiscrete):
        return _Integers(0, space.nvec - 1, space.shape, space.dtype)
    if isinstance(space, spaces.MultiBinary):
        return _Integers(0, 1, space.shape, space.dtype)
    if not isinstance(space, spaces.Box):
        raise ConfigError(f"The random policy cannot sample {space}.")
    low, high, dtype, real = space.low, space.high, space.dtype, space.dtype.kind == "f"
    if ignore_bounds:
        width = high.astype(float) - low
        margin = np.where(np.isfinite(width) & (width > 0), width, 1)
        # Integers widen to int64, as a uint8 cannot hold a value outside its own bounds.
        dtype, limit = (dtype, np.finfo(dtype).max) if real else (np.int64, 2.0**62)
        low, high = (np.where(np.isinf(x), x, x.clip(-limit, limit)) for x in (low - margin, high + margin))
    return _Reals(low, high, dtype) if real else _Integers(low, high, space.shape, dtype)
