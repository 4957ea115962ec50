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
from ding_ext.core.trees import Tree, take
from ding_ext.tables.names import fold

_MOST_CHOICES = 64  # a wider range of whole numbers is an amount
_RARELY = 0.01
Steps = dict[str, Any]  # as `Policy.learn_on_batch` takes them


@dataclasses.dataclass(frozen=True)
class ControlLog:
    """A row for each step. An episode's rows are together, and in order."""

    lengths: np.ndarray  # [episodes]
    obs: np.ndarray  # [S, numbers]
    next_obs: np.ndarray  # NaN after a last step that was only cut short, unless the log recorded it
    action: np.ndarray  # [S, numbers]
    reward: np.ndarray | None  # [S]
    terminated: np.ndarray  # [S] bool
    obs_names: list[str]
    action_names: list[str]
    roles: str = ""  # which columns were taken for what, as a sentence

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
    def has_outcome(self) -> np.ndarray:
        """[S] bool: the steps of which it is known what came after."""
        return self.terminated | ~np.isnan(self.next_obs[:, 0])

    @property
    def can_teach_values(self) -> bool:
        return self.reward is not None and bool(self.has_outcome.any())

    @functools.cached_property
    def fingerprints(self) -> np.ndarray:
        """[episodes] int64: a hash of each one's content, which is the same under any id or order of columns."""
        rows = np.sort(np.c_[self.obs, self.action], 1) + np.float32(0)  # without negative zeros
        digests = [hashlib.sha256(part.tobytes()).digest()[:8] for part in np.split(rows, self.starts[1:])]
        return np.frombuffer(b"".join(digests), np.int64).copy()

    def among(self, learned: np.ndarray) -> np.ndarray:
        """[episodes] bool: those with a `learned` fingerprint. None, where short episodes often recur by chance: to
        leave those out would leave out the commonest outcomes.
        """
        recurring = len(np.unique(learned)) < (1 - _RARELY) * len(learned)
        return np.isin(self.fingerprints, learned) & (not recurring)

    def contains(self, learned: np.ndarray) -> bool:
        """Whether it holds nearly all of the `learned` episodes that were one of a kind."""
        values, counts = np.unique(learned, return_counts=True)
        return bool((counts == 1).any() and np.isin(values[counts == 1], self.fingerprints).mean() > 1 - _RARELY)

    def of_episodes(self, kept: np.ndarray) -> Self:
        """kept: [episodes] bool."""
        names = "obs", "next_obs", "action", "reward", "terminated"
        rows = {name: x[kept[self.episode]] for name in names if (x := getattr(self, name)) is not None}
        return dataclasses.replace(self, lengths=self.lengths[kept], **rows)

    def ordered_as(self, obs_names: list[str], action_names: list[str]) -> Self:
        """With its columns in the order of an earlier log's."""
        obs, action = _order(self.obs_names, obs_names, "obs"), _order(self.action_names, action_names, "action")
        columns: dict[str, Any] = {"obs": self.obs[:, obs], "next_obs": self.next_obs[:, obs]}
        columns |= {"obs_names": obs_names, "action": self.action[:, action], "action_names": action_names}
        return dataclasses.replace(self, **columns)

    def task(self, earlier: spaces.Space | None = None) -> Task:
        """The spaces that the log shows, with the actions of an `earlier` log too.

        One column of a few whole numbers is a choice, and all else are amounts.
        """
        observations, seen = spaces.Box(-np.inf, np.inf, self.obs.shape[1:], np.float32), self.action
        if earlier is not None:
            is_choice = isinstance(earlier, spaces.Discrete)
            ends = [earlier.start, earlier.start + earlier.n - 1] if is_choice else [earlier.low, earlier.high]
            seen = np.concatenate([seen, np.reshape(ends, (2, -1))], dtype=np.float32)
        low, high, whole = seen.min(0), seen.max(0), bool((seen == seen.round()).all())
        shape = (1,) if self.action_names == ["action_0"] else ()
        is_signed_vector = shape and low[0] < 0  # such as a motor that only ever ran at -1 or 1
        may_choose = not is_signed_vector and not isinstance(earlier, spaces.Box)
        if whole and len(low) == 1 and high[0] - low[0] < _MOST_CHOICES and may_choose:
            choices = spaces.Discrete(int(high[0] - low[0]) + 1, start=int(low[0]))
            return Task(observations, choices, interface=Interface(discrete_shape=shape))
        return Task(observations, spaces.Box(low, high, dtype=np.int64 if whole else np.float32))

    def steps(self, task: Task, with_outcome: bool = False) -> Steps:
        """In the task's spaces. Where what came after is not known, `next_obs` only fills the place."""
        after = np.where(np.isnan(self.next_obs), self.obs, self.next_obs)
        steps = {"obs": self._observations(task, self.obs), "next_obs": self._observations(task, after)}
        steps |= {"action": self._actions(task), "discount": np.float32(~self.terminated)}
        steps |= {} if self.reward is None else {"reward": self.reward, "return": self.returns[self.episode]}
        return take(steps, self.has_outcome) if with_outcome else steps

    def _observations(self, task: Task, rows: np.ndarray) -> Tree:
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
