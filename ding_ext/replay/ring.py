"""Storage for the latest steps of N envs, and the bounds of their episodes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ding_ext.core.errors import ConfigError
from ding_ext.core.state import Stateful

MAX_BYTES = 16 * 2**30
Layout = Mapping[str, tuple[tuple[int, ...], DTypeLike]]  # each column's shape and dtype
_OPEN = np.iinfo(np.int64).max


def check_memory(size: float, what: str, setting: str) -> None:
    """Refuses to allocate `size` bytes if that is past the limit."""
    if size > MAX_BYTES:
        raise ConfigError(
            f"{what} would take {size / 2**30:.1f} GiB, and the limit is {MAX_BYTES // 2**30} GiB. Lower {setting}."
        )


def row_bytes(layout: Layout) -> int:
    """The memory of one transition, the bounds of its episode included."""
    return 24 + sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout.values())


class Ring(Stateful):
    """A transition is addressed by (step, env). Steps count from the start of the run and never wrap."""

    saved = ("steps", "_episodes")

    def __init__(self, capacity: int, num_envs: int, layout: Layout) -> None:
        self.num_envs, self.length = num_envs, max(capacity // num_envs, 1)
        self.row_bytes = row_bytes(layout)
        rows = self.length * num_envs
        check_memory(rows * self.row_bytes, "Replay", f"policy.other.replay_buffer.replay_buffer_size={capacity}")
        self.columns = {name: np.zeros((rows, *shape), dtype) for name, (shape, dtype) in layout.items()}
        self.steps = 0
        # Each env numbers its episodes modulo length + 1: the ring cannot hold more, the open one included.
        self._episodes = np.zeros(num_envs, np.int64)
        self._episode_of = np.zeros(rows, np.int64)
        self._idle = np.zeros(rows, bool)
        self._first = np.zeros((self.length + 1, num_envs), np.int64)
        self._last = np.zeros((self.length + 1, num_envs), np.int64)
        self._last[0] = _OPEN

    @property
    def oldest(self) -> int:
        return max(self.steps - self.length, 0)

    def add(self, values: Mapping[str, Any], done: np.ndarray, idle: np.ndarray | None = None) -> None:
        """Rows that are `idle` are never sampled."""
        start = self.steps % self.length * self.num_envs
        rows = slice(start, start + self.num_envs)
        for name, column in self.columns.items():
            column[rows] = values[name]
        self._episode_of[rows], self._idle[rows] = self._episodes, False if idle is None else idle
        self.steps += 1
        if done.any():
            self.end_episodes(np.flatnonzero(done))

    def end_episodes(self, envs: np.ndarray) -> None:
        """Makes the newest step the last of these envs' episodes."""
        envs = envs[self._first[self._episodes[envs], envs] < self.steps]  # an empty episode can stay open
        self._last[self._episodes[envs], envs] = self.steps - 1
        self._episodes[envs] = opened = (self._episodes[envs] + 1) % (self.length + 1)
        self._first[opened, envs], self._last[opened, envs] = self.steps, _OPEN

    def available(self, finished_only: bool = False) -> np.ndarray:
        """[N]: how many steps of each env can be sampled."""
        if not finished_only:
            return np.full(self.num_envs, self.steps - self.oldest)
        return np.maximum(self._first[self._episodes, np.arange(self.num_envs)] - self.oldest, 0)

    def sample(self, count: int, rng: np.random.Generator, finished_only: bool = False) -> tuple[np.ndarray, ...]:
        """Uniform (step, env) pairs."""
        if finished_only:
            available = self.available(finished_only)
            ends = available.cumsum()
            draws = rng.integers(ends[-1], size=count)
            env = ends.searchsorted(draws, side="right")
            offset = draws - (ends - available)[env]
        else:  # every env has as many
            each = self.steps - self.oldest
            env, offset = np.divmod(rng.integers(each * self.num_envs, size=count), each)
        step = self.oldest + offset
        if self.length > 2 and (idle := self._idle[self.row(step, env)]).any():  # at most every other row is
            step[idle], env[idle] = self.sample(int(idle.sum()), rng, finished_only)
        return step, env

    def bounds(self, step: np.ndarray, env: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and the last step of each transition's episode that the ring holds."""
        episode = self._episode_of[self.row(step, env)]
        return np.maximum(self._first[episode, env], self.oldest), np.minimum(self._last[episode, env], self.steps - 1)

    def row(self, step: np.ndarray, env: np.ndarray) -> np.ndarray:
        return step % self.length * self.num_envs + env

    def get(self, name: str, row: np.ndarray) -> np.ndarray:
        return self.columns[name].take(row, axis=0)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"arrays": self._written()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        for name, array in self._written().items():
            array[:] = state["arrays"][name]

    def _written(self) -> dict[str, np.ndarray]:
        """Views of all that is in use, so that a checkpoint is no larger than the ring's content."""
        by_row = {**self.columns, "episode_of": self._episode_of, "idle": self._idle}
        written = {name: array[: self.steps * self.num_envs] for name, array in by_row.items()}
        return written | {"first": self._first[: self.steps + 1], "last": self._last[: self.steps + 1]}
