"""The one success test that every side of a race takes. It uses none of their code."""

import json
import os
import time
from collections.abc import Callable

import gymnasium
import numpy as np

Act = Callable[[np.ndarray], np.ndarray]  # a batch of observations to greedy actions
PASS_MARKS = {"CartPole-v1": 475, "Pendulum-v1": -200}


class Referee:
    """Tests whenever the env steps have grown by a tenth, with the clock stopped. Ends the process on a pass."""

    def __init__(self, task: str, seed: int, limit: float) -> None:
        """`task` is a Gymnasium id, or a number of bits."""
        self._task, self._limit, self._rng = task, limit, np.random.default_rng([seed, 1234])
        self._next, self._testing, self._began = 1000.0, 0.0, time.perf_counter()

    def start(self) -> None:
        self._began = time.perf_counter()

    def check(self, steps: int, act: Act) -> None:
        now = time.perf_counter()
        seconds = now - self._began - self._testing
        if steps < self._next and seconds < self._limit:
            return
        self._next = steps * 1.1
        score = self._play(act) if self._task in PASS_MARKS else self._flip(act, int(self._task))
        solved = bool(score >= PASS_MARKS.get(self._task, 0.95))
        self._testing += time.perf_counter() - now
        if solved or seconds >= self._limit:
            result = {"solved": solved, "score": score, "steps": steps, "seconds": seconds, "testing": self._testing}
            print(json.dumps(result), flush=True)
            os._exit(0)

    def _flip(self, act: Act, n: int, episodes: int = 1000) -> float:
        """The share solved of fresh tasks. Observations are state, then goal, as 0 and 1."""
        obs = self._rng.integers(2, size=(2 * episodes, 2 * n)).astype(np.float32)
        obs = obs[(obs[:, :n] != obs[:, n:]).any(1)][:episodes]
        for _ in range(n):
            rows, bits = np.arange(len(obs)), act(obs)
            obs[rows, bits] = 1 - obs[rows, bits]
            if not len(obs := obs[(obs[:, :n] != obs[:, n:]).any(1)]):
                break
        return 1 - len(obs) / episodes

    def _play(self, act: Act, episodes: int = 30) -> float:
        envs = gymnasium.make_vec(self._task, episodes)
        obs, _ = envs.reset(seed=int(self._rng.integers(2**31)))
        returns, playing = np.zeros(episodes), np.ones(episodes, bool)
        while playing.any():
            obs, reward, terminated, truncated, _ = envs.step(act(obs))
            returns += reward * playing
            playing &= ~(terminated | truncated)
        return float(returns.mean())
