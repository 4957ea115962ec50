"""The adapter to a Gymnasium vector env, in each of its autoreset modes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from ding_ext.core.actions import Choices
from ding_ext.core.conversion import action_converter, fit, readable_part, stack_fitted
from ding_ext.core.errors import EnvError
from ding_ext.core.protocols import Task, Transitions, VectorEnv
from ding_ext.core.randomness import PrivateGlobals, reseed_generators
from ding_ext.core.spaces import has_action_mask, to_gym
from ding_ext.core.trees import Tree, replace_rows, take
from ding_ext.envs.gymnasium.loading import GymnasiumSettings, layers, load_vector_env, reward_threshold
from ding_ext.envs.gymnasium.masks import InfoMasks
from ding_ext.envs.players import Survey

Info = Mapping[str, Any]


class GymnasiumVectorEnv(VectorEnv):
    """In the default mode, a finished row spends the next step on its reset. That step's row is marked `idle`."""

    def __init__(self, settings: GymnasiumSettings, num_envs: int) -> None:
        self.env = env = load_vector_env(settings, num_envs)
        self._settings, self._batch = settings, (num_envs,)
        # Gymnasium's own classes share one `metadata` among their instances, so the attribute comes first.
        mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._bare_space, self._left_out = readable_part(env.single_observation_space)
        self._convert = action_converter(env.single_action_space, batch=self._batch)
        space, actions = self._bare_space, to_gym(env.single_action_space)
        self._masks: InfoMasks | None = None
        if settings.info_mask and Choices.describes(actions) and not has_action_mask(space):
            self._masks = InfoMasks(space, env.reset(seed=0)[1], self._batch)
            space = self._masks.space
        self.task = Task(space, actions, num_envs, None, getattr(env.spec, "max_episode_steps", None))

    def survey(self) -> Survey:
        return Survey(self.task, self._left_out, reward_threshold(self.env, self._settings))

    def reset(self, seed: int) -> None:
        seed %= 2**31
        self._globals, self._ended = PrivateGlobals(seed), np.zeros(self._batch, bool)
        with self._globals:
            self.env.unwrapped.np_random = np.random.default_rng(seed)
            reseed_generators(layers(self.env), np.random.default_rng([seed, 1]))
            obs, info = self.env.reset(seed=seed)
        self.obs = self._with_mask(fit(self._bare_space, obs, batch=self._batch), info)

    def step(self, actions: Tree) -> Transitions:
        with self._globals:
            after, reward, terminated, truncated, info = self.env.step(self._convert(actions))
            reward, terminated = self._column(reward, np.float32), self._column(terminated, bool)
            done, after = terminated | self._column(truncated, bool), fit(self._bare_space, after, batch=self._batch)
            obs, self.obs = self.obs, self._with_mask(after, info)
            next_obs, idle = self.obs, None
            if self._mode is AutoresetMode.NEXT_STEP:
                idle, self._ended = self._ended, done & ~self._ended
                reward[idle], done = 0, done | idle
            elif done.any() and self._mode is AutoresetMode.SAME_STEP:
                next_obs, info = self._before_reset(after, info, done)
            elif done.any():
                first, first_info = self.env.reset(options={"reset_mask": done.copy()})
                first = self._with_mask(fit(self._bare_space, first, batch=self._batch), first_info)
                self.obs = replace_rows(next_obs, done, take(first, done))
        success = info.get("is_success", info.get("success"))
        episode = {} if success is None else {"success": self._column(success, float)}
        return Transitions(obs, actions, reward, next_obs, (~terminated).astype(np.float32), done, episode, idle)

    def close(self) -> None:
        self.env.close()

    def _column(self, values: Any, dtype: Any) -> np.ndarray:
        return np.array(values, dtype).reshape(self._batch)

    def _with_mask(self, obs: Tree, info: Info) -> Tree:
        return obs if self._masks is None else fit(self._masks.space, self._masks.attach(obs, info), batch=self._batch)

    def _before_reset(self, after: Tree, info: Info, done: np.ndarray) -> tuple[Tree, Info]:
        """The observations and the info of a step, with the last ones in the rows that have restarted."""
        if (final := info.get("final_obs")) is None:
            raise EnvError("Its autoreset_mode is SAME_STEP, but an episode ended without `final_obs` in its info.")
        last = stack_fitted(self._bare_space, [fit(self._bare_space, take(final, row)) for row in np.flatnonzero(done)])
        info = dict(info)
        for key, values in info.pop("final_info", {}).items():
            if isinstance(values, np.ndarray):
                info[key] = replace_rows(np.asarray(info.get(key, values)), done, values[done])
        return self._with_mask(replace_rows(after, done, last), info), info
