"""Gymnasium's goal convention: `achieved_goal`, `desired_goal` and `compute_reward`."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gym import spaces

from ding_ext.core.protocols import Goal


def goal_of(env: gymnasium.Env, space: spaces.Space, terminate_on_goal: bool) -> Goal | None:
    keys = set(space.spaces) if isinstance(space, spaces.Dict) else set()
    if not keys >= {"achieved_goal", "desired_goal"} or not env.has_wrapper_attr("compute_reward"):
        return None
    shape = space["desired_goal"].shape
    reward_of = _Batched(env.get_wrapper_attr("compute_reward"), shape)
    ended_of = None
    if env.has_wrapper_attr("compute_terminated"):
        ended_of = _Batched(env.get_wrapper_attr("compute_terminated"), shape)

    def score(achieved: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, Any]:
        reward = reward_of(achieved, desired)
        if ended_of is not None:
            return reward, ended_of(achieved, desired)
        return reward, terminate_on_goal and reward >= reward_of(desired, desired)

    return Goal("achieved_goal", "desired_goal", score)


class _Batched:
    """Many envs' functions are right for one goal only: on a batch they fail, give one value, or give other values.

    The env itself calls them on one goal, so that is the truth. A batch is trusted for as long as it agrees with it:
    all of it at first, and later three of its rows in every call.
    """

    _THOROUGH_ROWS = 10_000

    def __init__(self, function: Callable[..., Any], shape: tuple[int, ...]) -> None:
        self._function, self._shape = function, shape
        self._trusted, self._rows_seen = True, 0

    def __call__(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        achieved, desired = (goals.reshape(-1, *self._shape) for goals in (achieved, desired))
        if self._trusted and (values := self._checked_batch(achieved, desired)) is not None:
            return values
        self._trusted = False
        return self._row_by_row(achieved, desired)

    def _checked_batch(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray | None:
        self._rows_seen += len(achieved)
        try:
            values = np.asarray(self._function(achieved.copy(), desired.copy(), {}), np.float64)
        except Exception:  # the rows will raise it again if it is not the batch's fault
            return None
        if values.shape == ():
            # One value for all is right only if it is a constant, so it must also hold where the goal is reached.
            if self._row_by_row(desired[:1], desired[:1])[0] != values:
                return None
            values = np.full(len(achieved), values)
        if values.shape != (len(achieved),):
            return None
        rows: Any = slice(None)
        if self._rows_seen > self._THOROUGH_ROWS:
            rows = [values.argmin(), values.argmax(), self._rows_seen // len(values) % len(values)]
        truth = self._row_by_row(achieved[rows], desired[rows])
        return values if (abs(values[rows] - truth) <= 1e-5 + 1e-4 * abs(truth)).all() else None

    def _row_by_row(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        pairs = zip(achieved.copy(), desired.copy(), strict=True)
        return np.array([np.asarray(self._function(*pair, {})).item() for pair in pairs], np.float64)
