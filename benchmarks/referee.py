"""The one success test that every side of a race takes. It uses none of their code."""

import importlib
import json
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

# From a batch of observations and any memory, to actions and memory. An env's `action_mask` comes beside `observation`.
Act = Callable[[Any, Any], tuple[np.ndarray, Any]]


class Test(NamedTuple):
    mark: float  # the mean return, or on a goal task the success rate
    episodes: int = 30
    growth: float = 1.1  # of the env steps, between tests


TESTS = {
    "CartPole-v1": Test(475),
    "Pendulum-v1": Test(-200),
    "Acrobot-v1": Test(-100, 20, 1.2),
    "MountainCar-v0": Test(-120, 20, 1.2),
    "MountainCarContinuous-v0": Test(90, 10, 1.2),
    "Taxi-v4": Test(7, 30, 1.2),
    "LunarLander-v3": Test(200, 10, 1.2),
    "Hopper-v5": Test(2500, 5, 1.2),
    "HalfCheetah-v5": Test(4000, 3, 1.2),
    "WalkerWalk-v0": Test(700, 3, 1.2),
    "FetchReach-v4": Test(0.95, 20, 1.3),
    "FetchPush-v4": Test(0.9, 20, 2),
    "popgym-RepeatPreviousEasy-v0": Test(0.9, 30, 1.2),
}
_BITFLIP = Test(0.95, 1000)
_FIRST_LOOK = 4  # episodes


def _walker_walk() -> gymnasium.Env:
    """dm_control's, with one flat observation, so that every side gets the same env."""
    os.environ.setdefault("MUJOCO_GL", "disable")
    suite, shimmy = map(importlib.import_module, ("dm_control.suite", "shimmy"))
    return gymnasium.wrappers.FlattenObservation(shimmy.DmControlCompatibilityV0(suite.load("walker", "walk")))


gymnasium.register("WalkerWalk-v0", lambda **_: _walker_walk(), max_episode_steps=1000)


def make_env(task: str) -> gymnasium.Env:
    if task not in gymnasium.registry:
        importlib.import_module("popgym" if task.startswith("popgym") else "gymnasium_robotics")
    return gymnasium.make(task)


class Referee:
    """Tests whenever the env steps have grown enough, with the clock stopped. Ends the process on a pass.

    The clock is the process's CPU time. Every side is held to one core, so on an idle machine that is the time taken.
    """

    def __init__(self, task: str, seed: int, limit: float) -> None:
        """`task` is a Gymnasium id, or a number of bits."""
        self._task, self._limit, self._rng = task, limit, np.random.default_rng([seed, 1234])
        self._test, self._envs = TESTS.get(task, _BITFLIP), list[gymnasium.Env]()
        self._next, self._testing, self._began = dict[str, float](), 0.0, time.process_time()

    def start(self) -> None:
        self._began = time.process_time()

    def check(self, steps: int, act: Act, learner: str = "", is_last: bool = False) -> None:
        """`steps` are those of the `learner`, where a side has several."""
        now = time.process_time()
        over = is_last or now - self._began - self._testing >= self._limit
        if steps < self._next.get(learner, 1000) and not over:
            return
        self._next[learner] = steps * self._test.growth
        solved = self._is_worth_testing(act) and self.score(act) >= self._test.mark
        self._testing += time.process_time() - now
        if solved or over:
            self._finish(steps, solved)

    def score(self, act: Act) -> float:
        if self._task not in TESTS:
            return self._flip(act, int(self._task))
        return float(self._play(act, self._test.episodes).mean())

    def _is_worth_testing(self, act: Act) -> bool:
        """Most tests fail, and would take longer than training. So one of a few episodes must first reach the mark."""
        if self._task not in TESTS or self._test.episodes < 2 * _FIRST_LOOK:
            return True
        return bool(self._play(act, _FIRST_LOOK).max() >= self._test.mark)

    def _finish(self, steps: int, solved: bool) -> None:
        seconds = time.process_time() - self._began - self._testing
        print(json.dumps({"solved": solved, "steps": steps, "seconds": seconds, "testing": self._testing}), flush=True)
        os._exit(0)

    def _flip(self, act: Act, n: int) -> float:
        """The share solved of fresh tasks. Observations are state, then goal, as 0 and 1."""
        episodes = self._test.episodes
        obs = self._rng.integers(2, size=(2 * episodes, 2 * n)).astype(np.float32)
        obs = obs[(obs[:, :n] != obs[:, n:]).any(1)][:episodes]
        for _ in range(n):
            rows, bits = np.arange(len(obs)), act(obs, None)[0]
            obs[rows, bits] = 1 - obs[rows, bits]
            if not len(obs := obs[(obs[:, :n] != obs[:, n:]).any(1)]):
                break
        return 1 - len(obs) / episodes

    def _play(self, act: Act, episodes: int) -> np.ndarray:
        """Each episode's return, or its success if the env reports one."""
        self._envs += [make_env(self._task) for _ in range(episodes - len(self._envs))]
        starts = [env.reset(seed=int(self._rng.integers(2**31))) for env in self._envs[:episodes]]
        obs, infos = map(list, zip(*starts, strict=True))
        space, memory = self._envs[0].observation_space, None
        scores, playing = np.zeros(episodes), set(range(episodes))
        while playing:
            batch = concatenate(space, obs, create_empty_array(space, episodes))
            if "action_mask" in infos[0]:
                batch = {"observation": batch, "action_mask": np.array([info["action_mask"] for info in infos], bool)}
            actions, memory = act(batch, memory)
            for row in sorted(playing):
                obs[row], reward, terminated, truncated, infos[row] = self._envs[row].step(actions[row])
                scores[row] = infos[row].get("is_success", scores[row] + reward)
                if terminated or truncated:
                    playing.remove(row)
        return scores
