"""Hindsight relabelling (Andrychowicz et al. 2017), for any env that declares a Goal."""

from typing import Literal

import numpy as np

from ding_ext.core.encoding import Encoder, Numbers
from ding_ext.core.errors import ConfigError, describe
from ding_ext.core.protocols import Goal
from ding_ext.core.settings import Probability, Settings
from ding_ext.core.trees import Tree


class HindsightSettings(Settings):
    strategy: Literal["future", "final", "episode"] = "future"  # which of the episode's states become goals
    probability: Probability = 0.8  # that a sampled transition is relabelled


class Hindsight:
    """Picks new goals, scores them, and writes them into encoded observations."""

    def __init__(self, settings: HindsightSettings, goal: Goal | None, encoder: Encoder) -> None:
        if goal is None:
            raise ConfigError("policy.her needs a goal env, and this env declares no goal. Set policy.her=None.")
        self.settings, self._goal = settings, goal
        path, part = ((), goal.desired) if isinstance(goal.desired, slice) else ((goal.desired,), slice(None))
        segment = next((segment for segment in encoder.segments if segment.path == path), None)
        if not isinstance(segment, Numbers):
            raise ConfigError("policy.her needs goals in a Box or MultiBinary space. Set policy.her=None.")
        columns = range(segment.columns.start, segment.columns.stop)[part]
        self._columns = slice(columns.start, columns.stop, columns.step)
        self._scale, self._shift = segment.scale[part], segment.shift[part]
        self.size = len(columns)
        self._check_score()

    def achieved(self, obs: Tree) -> np.ndarray:
        return _read(obs, self._goal.achieved)

    def reached(self, obs: Tree) -> np.ndarray:
        """[B] bool: whether the real goal ends the episode here."""
        return self.score(self.achieved(obs), _read(obs, self._goal.desired))[1]

    def score(self, achieved: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        reward, ended = self._goal.score(achieved, desired)
        return np.asarray(reward), np.broadcast_to(np.asarray(ended, bool), len(achieved))

    def pick(self, step: np.ndarray, first: np.ndarray, last: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each transition, the step of its episode whose outcome becomes its goal."""
        if self.settings.strategy == "final":
            return last
        return rng.integers(step if self.settings.strategy == "future" else first, last + 1)

    def write(self, goals: np.ndarray, rows: np.ndarray, *encoded: np.ndarray) -> None:
        """Puts `goals` in the place of the desired goal, in those rows of each array."""
        values = goals * self._scale + self._shift
        for array in encoded:
            array[rows, self._columns] = values

    def _check_score(self) -> None:
        probe = np.zeros((self.size + 1, self.size), np.float32)
        try:
            shape = self.score(probe, probe)[0].shape
            problem = None if shape == (len(probe),) else f"gave shape {shape}"
        except Exception as error:
            problem = f"raised {describe(error)}"
        if problem:
            raise ConfigError(
                f"policy.her needs a reward function that scores a batch of goals from the goals alone. "
                f"On {len(probe)} goals, this env's {problem}."
            )


def _read(obs: Tree, where: str | slice) -> np.ndarray:
    goals = obs[:, where] if isinstance(where, slice) else obs[where]
    return np.asarray(goals, np.float32).reshape(len(goals), -1)
