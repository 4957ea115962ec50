"""Slates as numbers, and the metrics that both simulators report."""

import math

import numpy as np
from gym import spaces

from ding_ext.core.errors import ConfigError
from ding_ext.core.state import Stateful

MAX_DISCRETE_ACTIONS = 1_000_000


class SlateNumbering:
    """Numbers the points of a MultiDiscrete space, with the first slot as the least significant digit."""

    def __init__(self, space: spaces.MultiDiscrete) -> None:
        count = math.prod(int(size) for size in space.nvec.flat)
        if count > MAX_DISCRETE_ACTIONS:
            raise ConfigError(
                f"{space} has {count:.3g} actions, and a Discrete conversion is limited to {MAX_DISCRETE_ACTIONS:,}. "
                "Use fewer candidates or slots, or policy.type=slateq without the conversion."
            )
        self.space, self._sizes = spaces.Discrete(count), space.nvec

    def slates(self, numbers: np.ndarray | int) -> np.ndarray:
        """[...] to [..., slots]."""
        digits = np.unravel_index(numbers, self._sizes.ravel(), order="F")
        return np.stack(digits, -1).reshape(*np.shape(numbers), *self._sizes.shape)

    def distinct(self) -> np.ndarray:
        """[actions] int8: 1 for each slate that repeats no document."""
        slates = np.sort(self.slates(np.arange(self.space.n)), axis=1)
        return np.diff(slates, axis=1).all(1).astype(np.int8)


def check_slates(slates: np.ndarray, num_candidates: int, shape: tuple[int, ...]) -> None:
    """Repeats are let through, as in Google's simulator."""
    if slates.shape != shape or slates.dtype.kind not in "iu" or slates.min() < 0 or slates.max() >= num_candidates:
        raise ValueError(
            f"A slate must be {shape[-1]} whole numbers from 0 to {num_candidates - 1}, but got {slates.tolist()}."
        )


class EpisodeMetrics(Stateful):
    """Tallies N users' episodes."""

    saved = ("steps", "_clicks", "_watched", "_return", "_topics")

    def __init__(self, users: int, topics: int) -> None:
        self.steps, self._clicks, self._watched, self._return = np.zeros((4, users))
        self._topics = np.zeros((users, topics), bool)

    def add(self, response: dict[str, np.ndarray], reward: np.ndarray) -> None:
        """response: each field as [N, slots]."""
        user, slot = response["click"].nonzero()
        self.steps += 1
        self._return += reward
        self._clicks[user] += 1
        if (time := response.get("watch_time", response.get("engagement"))) is not None:
            self._watched += np.bincount(user, time[user, slot], len(reward))
        if "cluster_id" in response and response["cluster_id"].dtype.kind == "i":
            self._topics[user, response["cluster_id"][user, slot]] = True

    def finish(self, done: np.ndarray) -> dict[str, np.ndarray]:
        """The metrics, valid where `done`. Those users' tallies start again."""
        coverage = np.zeros(len(done))
        coverage[done] = self._topics[done].mean(1)
        metrics = {
            "return": self._return.copy(),
            "click_rate": self._clicks / self.steps,  # the share of slates that got a click
            "watch_time": self._watched.copy(),
            "topic_coverage": coverage,  # the share of topics that were clicked at least once
        }
        for tally in self.steps, self._clicks, self._watched, self._return, self._topics:
            tally[done] = 0
        return metrics
