"""The baseline for any action space."""

import copy
import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from gym import spaces

from ding_ext.core.actions import Choices, choice_leaves, join_columns, pointing_choice, split_columns, with_leaves
from ding_ext.core.conversion import fit, split_into_lists
from ding_ext.core.errors import ConfigError, NoLegalActionError
from ding_ext.core.items import ListedItems
from ding_ext.core.protocols import Task
from ding_ext.core.spaces import ListSpace, SlateSpace, leaf_spaces, mask_values, space_map, to_gym
from ding_ext.core.trees import Tree, at_path, batch_size, stack
from ding_ext.policies.base import Extras, Policy, PolicySettings


class RandomSettings(PolicySettings):
    ignore_action_bounds: bool = False  # draw Box actions from three times their range, to test an env's clipping


class RandomPolicy(Policy):
    """Uniform over the legal actions. A side of a Box that has no bound is exponential, and two are normal."""

    settings_class = RandomSettings
    saved = ("_rng",)
    keeps_limits = True  # a baseline only reports them
    _items: ListedItems | None = None  # under a Sequence action. Its spaces are then those of one element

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
        self.task, self._rng = Task(observation_space, self.action_space), np.random.default_rng(seed)
        self._choice_leaves = choice_leaves(self.action_space)
        self._parts = space_map(lambda leaf: _distribution(leaf, ignore_action_bounds), self.action_space)

    @classmethod
    def build(cls, task: Task, settings: Any, seed: int) -> Self:
        return cls.of(task, seed, settings.ignore_action_bounds)

    @classmethod
    def of(cls, task: Task, seed: int, ignore_action_bounds: bool = False) -> Self:
        items = ListedItems(task) if isinstance(task.action_space, ListSpace) else None
        policy = cls(*(items.one if items else task)[:2], ignore_action_bounds=ignore_action_bounds, seed=seed)
        policy.task, policy._items = task, items
        return policy

    def compute_actions(self, obs: Tree = None, state: Tree = None, *, obs_batch: Tree = None) -> tuple[Tree, Extras]:
        """RLlib calls the observations `obs_batch`, and may list them."""
        if obs_batch is not None:
            obs = stack(obs_batch) if isinstance(obs_batch, list) else obs_batch
        if self._items is None:
            return self._sample(obs), {}
        elements, counts = self._items.elements(obs)
        return split_into_lists(self._sample(elements), counts), {}

    def _sample(self, obs: Tree) -> Tree:
        rows, legal = batch_size(obs), self._legal(obs)
        actions = space_map(lambda _, part: part.sample(self._rng, rows), self.action_space, self._parts)
        if legal is None:
            return actions
        values = np.where(legal, self._rng.random(legal.shape), -1).argmax(2) + self._choices.first
        return with_leaves(self.action_space, actions, split_columns(self._choice_leaves, values))

    def compute_log_likelihoods(self, actions: Tree, obs_batch: Tree = None, **_: Any) -> np.ndarray:
        """[B], and -inf for an action that this policy never takes."""
        legal, total = self._legal(obs_batch), 0.0
        masked = {} if legal is None else self._choice_leaves
        for path, leaf in leaf_spaces(self.action_space):
            if path not in masked:
                action = at_path(actions, path)
                rows = np.reshape(action, (len(action), int(np.prod(leaf.shape))))
                total += at_path(self._parts, path).log_likelihood(rows)
        if legal is not None:
            allowed = self._choices.allows(join_columns(masked, actions), mask_values(obs_batch))
            total += np.where(allowed, -np.log(legal.sum(2)).sum(1), -np.inf)
        return np.asarray(total)

    def for_evaluation(self, seed: int) -> Self:
        view = copy.copy(self)
        view._rng = np.random.default_rng(seed)
        return view

    @functools.cached_property
    def _choices(self) -> Choices:
        return Choices.of(spaces.Tuple(list(self._choice_leaves.values())), self.observation_space)

    def _legal(self, obs: Tree) -> np.ndarray | None:
        """[B, choices, values], if a mask or the length of a list rules any out."""
        mask, key = mask_values(obs), self.task.choose_from
        if (mask is None and key is None) or not self._choice_leaves:
            return None
        legal = self._choices.legal(mask)
        if key is not None:
            lengths = np.array([fit(self.observation_space[key], items).count for items in obs[key]])
            legal = np.broadcast_to(legal, (len(lengths), *legal.shape[1:])).copy()
            legal[:, pointing_choice(self.task)[0]] &= np.arange(legal.shape[2]) < np.maximum(lengths, 1)[:, None]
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
