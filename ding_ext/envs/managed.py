"""Any BaseEnv as a VectorEnv, through DI-engine's env managers."""

import contextlib
import functools
import multiprocessing
import numbers
import signal
from collections.abc import Callable
from typing import Any

import numpy as np
from ding.envs import BaseEnv, BaseEnvManager, SyncSubprocessEnvManager
from ding.envs.env_manager.base_env_manager import EnvState

from ding_ext.core.imports import quiet
from ding_ext.core.protocols import Task, Transitions, VectorEnv
from ding_ext.core.randomness import PrivateGlobals, draw_seed
from ding_ext.core.spaces import space_map
from ding_ext.core.trees import Tree, replace_rows, tree_map
from ding_ext.envs.base import TRUNCATED


class _InProcessManager(BaseEnvManager):
    """DI-engine's `base` manager without its retries, which turn every error, and Ctrl-C, into a RuntimeError."""

    def _reset(self, env_id: int) -> None:
        self._ready_obs[env_id], self._env_states[env_id] = self._envs[env_id].reset(), EnvState.RUN

    def _step(self, env_id: int, act: Any) -> Any:
        return self._envs[env_id].step(act)


class _SubprocessManager(SyncSubprocessEnvManager):
    def close(self) -> None:
        if self._closed:
            return
        with contextlib.suppress(OSError, EOFError):  # from a worker that has died
            super().close()
        for worker in self._subprocesses.values():
            worker.kill()
            worker.join()


def _create(make: Callable[[], BaseEnv], parent: int | None) -> BaseEnv:
    if multiprocessing.current_process().pid == parent:
        return make()
    # Ctrl-C reaches the whole process group, and the trainer needs its workers until it has saved.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    env = make()
    seed_env = env.seed

    def seed(seed: int, dynamic_seed: bool) -> None:
        PrivateGlobals(seed).__enter__()  # for good: forked workers would otherwise all draw the same numbers
        seed_env(seed, dynamic_seed)

    env.seed = seed
    return env


class ManagedEnvs(VectorEnv):
    """The envs run on private global generators, since many read or reseed those.

    A `foreign` env gets a new seed for every episode, since many replay one episode otherwise.
    """

    def __init__(self, make: Callable[[], BaseEnv], task: Task, subprocess: bool, foreign: bool) -> None:
        self.task, self._foreign = task, foreign
        manager = _SubprocessManager if subprocess else _InProcessManager
        cfg = manager.default_config()
        # Restarting envs here keeps the true last observation, and pipes carry any nesting, unlike shared memory.
        cfg.update(auto_reset=False, shared_memory=False)
        self._globals = PrivateGlobals(0)
        with self._globals:
            create = functools.partial(_create, make, multiprocessing.current_process().pid)
            self._manager = manager([create] * task.num_envs, cfg)
        self._returns = np.zeros(task.num_envs)

    def reset(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._globals = PrivateGlobals(draw_seed(self._rng))
        with self._globals, quiet():
            self._manager.seed([draw_seed(self._rng) for _ in self._returns], dynamic_seed=False)
            if self._manager.closed:
                self._manager.launch()
            else:
                self._manager.reset()
        self.obs = self._stack(list(self._manager.ready_obs.values()))
        self._returns[:] = 0

    def step(self, actions: Tree) -> Transitions:
        envs = range(self.task.num_envs)
        with self._globals:
            steps = self._manager.step({i: tree_map(lambda leaf, i=i: np.array(leaf[i]), actions) for i in envs})
            observations, rewards, dones, infos = zip(*(steps[i] for i in envs), strict=True)
            obs, self.obs = self.obs, self._stack(observations)  # a copy, made before a reset can reuse the arrays
            next_obs, done = self.obs, np.array(dones, bool)
            finished = [i for i in envs if dones[i]]
            if finished:
                self._restart(finished)
        reward = np.array([np.asarray(value).item() for value in rewards], np.float32)
        discount = np.array([_discount(*pair) for pair in zip(dones, infos, strict=True)], np.float32)
        self._returns += reward
        episode = {"return": self._returns.copy()}
        for i in finished:
            figures = {"return": infos[i].get("eval_episode_return", self._returns[i])}
            for name, value in {**infos[i].get("episode_info", {}), **figures}.items():
                if np.size(value) == 1 and isinstance(number := np.asarray(value).item(), numbers.Real):
                    episode.setdefault(name, np.full(len(done), np.nan))[i] = number
            self._returns[i] = 0
        return Transitions(obs, actions, reward, next_obs, discount, done, episode)

    def close(self) -> None:
        self._manager.close()
        with contextlib.suppress(Exception):  # this spare instance was never reset, and some envs mind
            self._manager.env_ref.close()

    def _restart(self, envs: list[int]) -> None:
        if self._foreign:
            self._manager.seed([draw_seed(self._rng) for _ in self._returns], dynamic_seed=False)
        self._manager.reset({i: {} for i in envs})
        ready = self._manager.ready_obs
        self.obs = replace_rows(self.obs, np.array(envs), self._stack([ready[i] for i in envs]))

    def _stack(self, rows: Any) -> Tree:
        def join(space: Any, *values: Any) -> np.ndarray:
            return np.array(values, space.dtype).reshape(len(values), *space.shape)

        return space_map(join, self.task.observation_space, *rows)


def _discount(done: bool, info: dict[str, Any]) -> float:
    if "discount" in info:
        return float(np.mean(info["discount"]))
    return float(not done or bool(info.get(TRUNCATED, False)))
