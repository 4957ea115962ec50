"""Making the rows of a SyncVectorEnv or an AsyncVectorEnv behave as they do alone."""

import copy
import functools
import sys
from collections.abc import Callable, Collection
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv

from ding_ext.core.randomness import PrivateGlobals, draw_seed
from ding_ext.envs.gymnasium.loading import inner_envs, reseed


def gather_without_loss(env: Any, keys: Collection[str]) -> None:
    """Gymnasium forces each row's value of an info into the first row's dtype and shape: after a 0, 0.5 becomes 0.

    With this, a column of one of the `keys` whose rows differ holds them as objects.
    """

    def add_info(gathered: dict[str, Any], info: dict[str, Any], row: int) -> dict[str, Any]:
        for key in info:
            if key in keys and isinstance(column := gathered.get(key), np.ndarray) and column.dtype != object:
                value = np.asarray(info[key])
                if (value.dtype, value.shape) != (column.dtype, column.shape[1:]):
                    gathered[key] = np.fromiter(column, object)
        return type(env)._add_info(env, gathered, info, row)

    env._add_info = add_info


def reseed_rows(env: Any, rng: np.random.Generator) -> None:
    """Forked workers would otherwise draw the same numbers from every generator but `np_random`."""
    _on_each_row(env, lambda: functools.partial(_reseed, draw_seed(rng), isinstance(env, AsyncVectorEnv)))


def keep_last_steps(env: Any) -> None:
    """Gymnasium does not copy an episode's last step before the reset that may write to it."""
    _on_each_row(env, lambda: _copy_last_steps)


def cancel_restarts(env: Any) -> None:
    """Without shared memory, a reset leaves a worker's restart pending, which would take the next episode's place."""
    if isinstance(env, AsyncVectorEnv) and not env.shared_memory:
        _on_each_row(env, lambda: _skip_next_step)
        env.step(env.action_space.sample())
        _on_each_row(env, lambda: _stop_skipping)


def _on_each_row(env: Any, new_job: Callable[[], Callable[[gymnasium.Env], None]]) -> None:
    for row in inner_envs(env):
        new_job()(row)
    if isinstance(env, AsyncVectorEnv):
        env.set_attr("_ding_ext_job", [functools.partial(_in_worker, new_job()) for _ in range(env.num_envs)])
        env.call("_ding_ext_job")


def _in_worker(job: Callable[[gymnasium.Env], None]) -> None:
    """A worker calls an attribute of its env without passing the env, so that is taken from the caller."""
    job(next(value for value in sys._getframe(1).f_locals.values() if isinstance(value, gymnasium.Env)))


def _reseed(seed: int, has_own_process: bool, env: gymnasium.Env) -> None:
    if has_own_process:
        PrivateGlobals(seed).__enter__()
    reseed(env, seed)


def _copy_last_steps(env: gymnasium.Env) -> None:
    def step(action: Any, own_step: Any = env.step) -> tuple[Any, ...]:
        obs, reward, terminated, truncated, info = own_step(action)
        if terminated or truncated:
            obs, info = copy.deepcopy(obs), {key: copy.copy(value) for key, value in info.items()}
        return obs, reward, terminated, truncated, info

    env.step = step


def _skip_next_step(env: gymnasium.Env) -> None:
    env.step = lambda _: (env.observation_space.sample(), 0.0, False, False, {})


def _stop_skipping(env: gymnasium.Env) -> None:
    del env.step
