"""The adapter to a Gymnasium vector env, in each of its autoreset modes."""

import time
from collections.abc import Collection
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from ding_ext.core.conversion import action_converter, fit, stack_fitted
from ding_ext.core.protocols import Task, Transitions, VectorEnv
from ding_ext.core.randomness import PrivateGlobals, draw_seed
from ding_ext.core.spaces import ACTION_MASK, has_action_mask
from ding_ext.core.trees import Tree, replace_rows, take, tree_map
from ding_ext.envs.gymnasium.gathering import cancel_restarts, gather_without_loss, keep_last_steps, reseed_rows
from ding_ext.envs.gymnasium.loading import GymnasiumSettings, load_vector_env, reseed, reward_threshold, time_limit
from ding_ext.envs.gymnasium.observations import Observations
from ding_ext.envs.gymnasium.restarts import RestartCheck
from ding_ext.envs.info import Column, Info, InfoReader, column_of_batch
from ding_ext.envs.players import Survey


class GymnasiumVectorEnv(VectorEnv):
    """In the default mode, a finished row spends the next step on its reset. That step's row is marked `idle`."""

    def __init__(self, settings: GymnasiumSettings, num_envs: int, ignore: Collection[str] = ()) -> None:
        self.env = env = load_vector_env(settings, num_envs)
        self._settings, self._batch = settings, (num_envs,)
        # Gymnasium's own classes share one `metadata` among their instances, so the attribute comes first.
        mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._convert = action_converter(env.single_action_space, batch=self._batch)
        self._read = read = Observations(env, settings.info_mask, ignore, self._batch)
        self.task = Task(read.space, read.action_space, num_envs, None, time_limit(env), read.interface)
        self._ended = np.zeros(self._batch, bool)
        if self._mode is AutoresetMode.SAME_STEP:
            keep_last_steps(env.unwrapped)

    def survey(self) -> Survey:
        return Survey(self.task, self._read.unreadable, reward_threshold(self.env, self._settings))

    def reseed(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        reseed(self.env, draw_seed(rng))
        reseed_rows(self.env.unwrapped, rng)

    def reset(self, seed: int) -> None:
        if self._ended.any():
            cancel_restarts(self.env.unwrapped)
        self.reseed(seed)
        self._ended, self._info = np.zeros(self._batch, bool), InfoReader(self.task)
        gather_without_loss(self.env.unwrapped, self._info.keys)
        with PrivateGlobals(seed % 2**31):
            self.obs = self._read(*self.env.reset(seed=seed % 2**31))
        if not (hasattr(self, "_check") and self._check.trusts):
            self._check: RestartCheck = RestartCheck(self._mode, self.obs)

    def step(self, actions: Tree) -> Transitions:
        """The loop and the evaluator keep the global generators private around it."""
        began = time.perf_counter()
        after, reward, terminated, truncated, info = self.env.step(self._convert(actions))
        self.seconds += time.perf_counter() - began
        reward, terminated = self._column(reward, np.float32), self._column(terminated, bool)
        obs, next_obs, idle = self.obs, self._read(after, info), None
        self.obs, done = next_obs, terminated | self._column(truncated, bool)
        bare = self.env is self.env.unwrapped  # a wrapper may change rewards and observations, but not final_obs
        if self._mode is not AutoresetMode.SAME_STEP and bare and done.any() and "final_obs" in info:
            self._check.expect_same(take(next_obs, done), self._last_observations(after, info, done))
        if self._mode is AutoresetMode.NEXT_STEP:
            idle, self._ended = self._ended, done & ~self._ended
            self._check.see(next_obs, idle, acted=done | (bare & (reward != 0)))
            reward[idle], done = 0, done | idle
            self.obs = self._without_last_masks(next_obs)
        elif self._mode is AutoresetMode.SAME_STEP:
            if done.any():
                next_obs = replace_rows(next_obs, done, self._last_observations(after, info, done))
            self._check.see(self.obs, done)
        elif done.any():
            first = self._read(*self.env.reset(options={"reset_mask": done.copy()}))
            self._check.see_reset(next_obs, first, done)
            self.obs = replace_rows(next_obs, done, take(first, done))
        step = Transitions(obs, actions, reward, next_obs, (~terminated).astype(np.float32), done, {}, idle)
        return self._info.complete(step, self._columns(info, step))

    def close(self) -> None:
        self.env.close()

    def _column(self, values: Any, dtype: Any) -> np.ndarray:
        return np.array(values, dtype).reshape(self._batch)

    def _columns(self, info: Info, step: Transitions) -> dict[str, Column]:
        """What the steps gave, without what the resets did."""
        final = info.get("final_info", {}) if self._mode is AutoresetMode.SAME_STEP else {}
        columns = {}
        for key in self._info.keys & {*info, *final}:
            restarted = step.done & (key in final or (f"_{key}" in info and "_final_info" in info))
            rows, values = column_of_batch(info, key, step.live & ~restarted)
            if key in final:
                last_rows, last_values = column_of_batch(final, key, restarted)
                rows, values = np.concatenate([rows, last_rows]), [*values, *last_values]
            if len(rows):
                columns[key] = rows, values
        return columns

    def _without_last_masks(self, obs: Tree) -> Tree:
        """An episode's last mask may allow nothing, and yet its row must give an action, which the env ignores."""
        if not has_action_mask(self.task.observation_space) or not self._ended.any():
            return obs
        mask = obs[ACTION_MASK]
        return obs | {ACTION_MASK: replace_rows(mask, self._ended, tree_map(lambda _: 1, mask))}

    def _last_observations(self, after: Tree, info: Info, done: np.ndarray) -> Tree:
        """Of the rows that have ended and restarted in one step."""
        if (final := info.get("final_obs")) is None:
            raise self._check.error()
        space = self._read.own_space
        last = stack_fitted(space, [fit(space, take(final, row)) for row in np.flatnonzero(done)])
        batch = replace_rows(fit(space, after, (), self._batch), done, last)
        return take(self._read(batch, info.get("final_info", {})), done)
