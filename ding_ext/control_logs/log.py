"""A control log in memory, and how its columns map to spaces."""

import dataclasses
import functools
import hashlib
import math
from typing import Any, Self

import numpy as np
from gym import spaces

from ding_ext.core.actions import ActionScale, split_columns, with_leaves
from ding_ext.core.conversion import fit
from ding_ext.core.errors import ConfigError, EnvError
from ding_ext.core.protocols import Interface, Task
from ding_ext.core.spaces import BARE_OBSERVATION, ListSpace, leaf_spaces
from ding_ext.core.trees import Tree
from ding_ext.policies.parts.behaviour import MOST_OPTIONS
from ding_ext.tables.names import fold

_RARELY = 0.01
_FEW_VALUES, _STEPS_FOR_A_VALUE = 32, 10  # a column with so few, each so often on average, takes no others
Labels = dict[str, list[str]]  # the texts of each column that has such
Steps = dict[str, Any]  # as `Policy.learn_on_batch` takes them


@dataclasses.dataclass(frozen=True)
class ControlLog:
    """A row for each step. An episode's rows are together, and in order."""

    lengths: np.ndarray  # [episodes]
    obs: np.ndarray  # [S, numbers]
    next_obs: np.ndarray  # NaN where the log does not have it
    action: np.ndarray  # [S, numbers]
    reward: np.ndarray | None  # [S]
    terminated: np.ndarray  # [S] bool
    obs_names: list[str]
    action_names: list[str]
    roles: str = ""  # which columns were taken for what, and which rows were left out, as sentences
    labels: Labels = dataclasses.field(default_factory=dict)  # a text action is its index, an observation one-hots
    confounder: str | None = None  # an unused column that explains both the actions and the rewards
    declared: tuple[spaces.Space | None, spaces.Space | None] = None, None  # the file's own spaces, if it names any

    @functools.cached_property
    def episode(self) -> np.ndarray:
        """[S]: each step's."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    @property
    def ends(self) -> np.ndarray:
        """[episodes] bool: which really ended."""
        return self.terminated[self.lengths.cumsum() - 1]

    @property
    def returns(self) -> np.ndarray:
        return np.bincount(self.episode, self.reward)

    @property
    def is_last(self) -> np.ndarray:
        """[S] bool."""
        return np.diff(self.episode, append=-1) != 0

    @property
    def has_outcome(self) -> np.ndarray:
        """[S] bool: the steps of which it is known what came after."""
        return self.terminated | ~np.isnan(self.next_obs[:, 0])

    @functools.cached_property
    def is_final(self) -> np.ndarray:
        """[S] bool: the steps after which nothing is earned. A limit of steps is such an end where an observation
        counts up to it, as the log then has no steps beyond that count.
        """
        cut = self.is_last & (self.lengths == self.lengths.max())[self.episode] & ~self.terminated
        for column, after in zip(self.obs.T, self.next_obs.T, strict=True):
            if (
                len(count := np.unique(column[cut])) == 1
                and not np.isin(column[~self.is_last], [*count, *after[cut]]).any()
            ):
                return self.terminated | (self.is_last & (column == count))
        return self.terminated | (self.lengths.max() == 1 and ~self.has_outcome)

    @functools.cached_property
    def fingerprints(self) -> np.ndarray:
        """[episodes] int64: a hash of each one's content, which is the same under any id or order of columns."""
        rows = np.sort(np.c_[self.obs, self.action], 1) + np.float32(0)  # without negative zeros
        digests = [hashlib.sha256(part.tobytes()).digest()[:8] for part in np.split(rows, self.starts[1:])]
        return np.frombuffer(b"".join(digests), np.int64).copy()

    @property
    def sketches(self) -> np.ndarray:
        """[episodes, 4]: weighted means of each one's content, which rounding hardly changes."""
        rows, step = np.sort(np.c_[self.obs, self.action], 1), np.arange(len(self.obs)) - self.starts[self.episode]
        waves = np.arange(1.0, 5)
        mixed = rows @ np.cos(np.outer(np.arange(1, 1 + rows.shape[1]), waves)) * np.cos(np.outer(step, waves))
        return np.add.reduceat(mixed, self.starts) / np.sqrt(self.lengths * rows.shape[1])[:, None]

    def of_episodes(self, kept: np.ndarray) -> Self:
        """kept: [episodes] bool. They come in an order that does not depend on their ids."""
        place = self.fingerprints.argsort(kind="stable").argsort()
        steps = np.flatnonzero(kept[self.episode])[place[self.episode][kept[self.episode]].argsort(kind="stable")]
        names = "obs", "next_obs", "action", "reward", "terminated"
        rows = {name: x[steps] for name in names if (x := getattr(self, name)) is not None}
        return dataclasses.replace(self, lengths=self.lengths[kept][place[kept].argsort()], **rows)

    def ordered_as(self, obs_names: list[str], action_names: list[str]) -> Self:
        """With its columns in the order of an earlier log's."""
        obs, action = _order(self.obs_names, obs_names, "obs"), _order(self.action_names, action_names, "action")
        columns: dict[str, Any] = {"obs": self.obs[:, obs], "next_obs": self.next_obs[:, obs]}
        columns |= {"obs_names": obs_names, "action": self.action[:, action], "action_names": action_names}
        return dataclasses.replace(self, **columns)

    def task(self, earlier: spaces.Space | None = None) -> Task:
        """The spaces that the log declares or shows, with the actions of an `earlier` log too.

        One column of whole numbers in a short range is Discrete, and all else is a Box.
        """
        observations, seen = (
            self.declared[0] or spaces.Box(-np.inf, np.inf, self.obs.shape[1:], np.float32),
            self.action,
        )
        if self.declared[1] is not None:
            return Task(observations, self.declared[1])
        if earlier is not None:
            is_discrete = isinstance(earlier, spaces.Discrete)
            ends = [earlier.start, earlier.start + earlier.n - 1] if is_discrete else [earlier.low, earlier.high]
            seen = np.concatenate([seen, np.reshape(ends, (2, -1))], dtype=np.float32)
        low, high, whole = seen.min(0), seen.max(0), bool((seen == seen.round()).all())
        shape = (1,) if self.action_names == ["action_0"] else ()
        may_be_discrete = not self._is_signed_vector and not isinstance(earlier, spaces.Box)
        if whole and len(low) == 1 and high[0] - low[0] < MOST_OPTIONS and may_be_discrete:
            actions = spaces.Discrete(int(high[0] - low[0]) + 1, start=int(low[0]))
            return Task(observations, actions, interface=Interface(discrete_shape=shape))
        return Task(observations, spaces.Box(low, high, dtype=np.int64 if whole else np.float32))

    @property
    def _is_signed_vector(self) -> bool:
        """As `collect` writes a Box, such as a motor that only ever ran at -1 or 1."""
        return self.action_names == ["action_0"] and self.action.min() < 0

    def action_values(self) -> list[list[float]]:
        """For each column of a Box its values if it has only a few, such as 0 and 100. Empty if none has."""
        if not isinstance(self.task().action_space, spaces.Box) or self.declared[1] or self._is_signed_vector:
            return []
        few, found = min(_FEW_VALUES, len(self.action) // _STEPS_FOR_A_VALUE), map(np.unique, self.action.T)
        values: list[list[float]] = [each.tolist() if len(each) <= few else [] for each in found]
        return values if any(values) else []

    def steps(self, task: Task) -> Steps:
        """In the task's spaces. Where it is not known what came after, a logged state at random stands in: so the
        step's reward counts, and whatever its action, it is taken to lead to an average future.
        """
        anywhere = self.obs[np.random.default_rng(0).permutation(len(self.obs))]
        after = np.where(np.isnan(self.next_obs), anywhere, self.next_obs)
        steps = {"obs": self.observations(task, self.obs), "next_obs": self.observations(task, after)}
        steps |= {"action": self._actions(task), "discount": np.float32(~self.is_final)}
        return steps if self.reward is None else steps | {"reward": self.reward, "return": self.returns[self.episode]}

    def actions_in(self, task: Task) -> np.ndarray:
        """[S, numbers], in the task's order and units."""
        return self._actions(task).reshape(len(self.action), -1)

    def observations(self, task: Task, rows: np.ndarray) -> Tree:
        space = task.observation_space
        return _as_batch(space, rows[:, _order(self.obs_names, column_names("obs", task), "obs")], "observations")

    def _actions(self, task: Task) -> np.ndarray:
        own, rescaled = task.interface[:2]
        space = own if rescaled else task.action_space
        rows = self.action[:, _order(self.action_names, column_names("action", task), "action")]
        actions = _as_batch(space, rows, "actions")
        if isinstance(space, spaces.Box):  # a log may hold what was asked for, where the env clipped it
            asked, actions = actions, actions.clip(space.low, space.high)
            if (abs(asked - actions) > space.high / 2 - space.low / 2).mean() > _RARELY:
                span = f"from {asked.min():g} to {asked.max():g}"
                raise ConfigError(f"The log's actions, {span}, lie far outside {space}.")
        return ActionScale(space).to_unit(actions).reshape(actions.shape) if rescaled else actions


def column_names(part: str, task: Task) -> list[str]:
    """Of `obs` or `action`, as `collect` writes them: obs_0, or obs_goal_0 for a key of a Dict."""
    names = []
    for path, leaf in leaf_spaces(task.observation_space if part == "obs" else task.action_space):
        if isinstance(leaf, ListSpace):
            raise ConfigError("A control log has the same columns in every row, so it cannot hold a Sequence.")
        keys = [] if task.interface.bare and path == (BARE_OBSERVATION,) else [*map(str, path)]
        stem = fold("_".join([part, *keys]))
        is_single = not leaf.shape and stem != "obs"
        names += [stem] if is_single else [f"{stem}_{index}" for index in range(math.prod(leaf.shape))]
    return names


def _order(ours: list[str], wanted: list[str], part: str) -> list[int]:
    """By name where the names are the same, and else as they stand."""
    if len(ours) != len(wanted):
        raise ConfigError(
            f"The log has {len(ours)} columns for {part} ({listed(ours)}), and the env or the run needs "
            f"{len(wanted)} ({listed(wanted)}). Pick them with data.columns.{part}."
        )
    if set(ours) == set(wanted):
        return [ours.index(name) for name in wanted]
    moved = [name for name, other in zip(ours, wanted, strict=True) if name in wanted and name != other]
    if any(not name[-1].isdigit() for name in moved):  # numbers may just count from 1
        raise ConfigError(f"The log has {listed(ours)} for {part}, and the run {listed(wanted)}. Name them alike.")
    return list(range(len(ours)))


def _as_batch(space: spaces.Space, rows: np.ndarray, what: str) -> Tree:
    leaves = dict(leaf_spaces(space))
    floats = {path: spaces.Box(0, 0, leaf.shape) for path, leaf in leaves.items()}  # `fit` checks before it casts
    try:
        return fit(space, with_leaves(space, None, split_columns(floats, rows)), batch=(len(rows),))
    except EnvError:
        span = f"from {rows.min():g} to {rows.max():g}"
        raise ConfigError(f"The log's {what}, {span}, are not all in the space {space}.") from None


def listed(names: list[str]) -> str:
    return ", ".join(names if len(names) <= 12 else [*names[:3], "...", names[-1]])
