"""BitFlip (Andrychowicz et al. 2017): flip one bit per step until the state equals the goal."""

from typing import Annotated, Any

import numpy as np
from ding.utils import ENV_REGISTRY
from gym import spaces
from pydantic import Field

from ding_ext.core.protocols import Goal, Task, Transitions, VectorEnv
from ding_ext.envs.base import TRUNCATED, Env, EnvSettings


class BitFlipSettings(EnvSettings):
    n_bits: Annotated[int, Field(ge=1, le=4096)] = 20  # the length of the state, and of the goal


def draw_tasks(rng: np.random.Generator, count: int, n_bits: int) -> np.ndarray:
    """[count, 2 * n_bits]: a start and a goal, uniform over the pairs that differ."""
    tasks = (rng.random((count, 2 * n_bits)) < 0.5).astype(np.float32)
    while (same := (tasks[:, :n_bits] == tasks[:, n_bits:]).all(1)).any():
        tasks[same] = rng.random((same.sum(), 2 * n_bits)) < 0.5
    return tasks


def score(state: np.ndarray, goal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    reached = (state == goal).all(-1)
    return reached.astype(np.float32), reached


@ENV_REGISTRY.register("bitflip", force_overwrite=True)
class BitFlipEnv(Env):
    """The observation is the state, then the goal. Reaching the goal pays 1; the time limit is `n_bits` steps."""

    settings_class = BitFlipSettings
    settings: BitFlipSettings
    reward_bounds = (0.0, 1.0)

    @staticmethod
    def check_success(state: Any, goal: Any) -> bool:
        return bool(np.array_equal(state, goal))

    def make_twin(self, num_envs: int) -> VectorEnv:
        return BitFlipArrays(Task(self.observation_space, self.action_space, num_envs, self.goal))

    def _build(self) -> tuple[spaces.Space, spaces.Space]:
        n = self.settings.n_bits
        self.time_limit = n
        self.goal = Goal(achieved=slice(0, n), desired=slice(n, 2 * n), score=score)
        return spaces.Box(0, 1, (2 * n,), np.float32), spaces.Discrete(n)

    def _reset(self) -> np.ndarray:
        self._bits, self._steps = draw_tasks(self.rng, 1, self.settings.n_bits)[0], 0
        return self._bits

    def _step(self, action: int) -> tuple[np.ndarray, float, bool, dict[str, Any]]:
        n = self.settings.n_bits
        self._bits[action] = 1 - self._bits[action]
        self._steps += 1
        success = self.check_success(self._bits[:n], self._bits[n:])
        truncated = not success and self._steps == n
        return self._bits, float(success), success or truncated, {TRUNCATED: truncated}


class BitFlipArrays(VectorEnv):
    saved = ("obs", "_steps", "_rng")

    def __init__(self, task: Task) -> None:
        self.task, self._n, self._rows = task, int(task.action_space.n), np.arange(task.num_envs)

    def reset(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self.obs = draw_tasks(self._rng, len(self._rows), self._n)
        self._steps = np.zeros(len(self._rows), np.int64)

    def step(self, actions: np.ndarray) -> Transitions:
        n, obs = self._n, self.obs
        if actions.min() < 0 or actions.max() >= n:
            raise ValueError(f"An action is out of range: each must be in {self.task.action_space}.")
        self.obs = next_obs = obs.copy()
        next_obs[self._rows, actions] = 1 - obs[self._rows, actions]
        reward, reached = score(next_obs[:, :n], next_obs[:, n:])
        self._steps += 1
        done = reached | (self._steps == n)
        if finished := np.count_nonzero(done):
            self.obs = next_obs.copy()
            self.obs[done], self._steps[done] = draw_tasks(self._rng, finished, n), 0
        return Transitions(obs, actions, reward, next_obs, 1 - reward, done, {"return": reward})
