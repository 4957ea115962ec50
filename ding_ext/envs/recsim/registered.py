"""Both simulators as registered BaseEnvs, with the same spaces and figures."""

from typing import Any

import numpy as np
from ding.utils import ENV_REGISTRY
from gym import spaces

from ding_ext.core.protocols import VectorEnv
from ding_ext.core.randomness import draw_seed
from ding_ext.core.spaces import ACTION_MASK, SlateSpace, cast
from ding_ext.core.trees import Tree, stack, take, tree_map
from ding_ext.envs.base import TRUNCATED, Env
from ding_ext.envs.recsim.google import make_recsim_env
from ding_ext.envs.recsim.scenarios import SCENARIOS
from ding_ext.envs.recsim.settings import RecSimSettings
from ding_ext.envs.recsim.simulator import RecSimArrays, recsim_spaces
from ding_ext.envs.recsim.slates import EpisodeFigures, SlateNumbering


def _episode_info(figures: dict[str, np.ndarray]) -> dict[str, float]:
    return {name: float(values[0]) for name, values in figures.items() if name != "return"}


@ENV_REGISTRY.register("recsim")
class RecSimEnv(Env):
    """One user of the built-in simulator."""

    settings_class = RecSimSettings

    def make_twin(self, num_envs: int) -> VectorEnv:
        return RecSimArrays(self.settings, num_envs)

    def _build(self) -> tuple[spaces.Space, spaces.Space]:
        self._arrays, self.rng = self.make_twin(1), np.random.default_rng(self.settings.seed)
        return self._arrays.task.observation_space, self._arrays.task.action_space

    def _reset(self) -> Tree:
        self._arrays.reset(draw_seed(self.rng))
        return self._row(self._arrays.obs)

    def _step(self, action: Any) -> tuple[Tree, float, bool, dict[str, Any]]:
        step = self._arrays.step(np.asarray(action)[None])
        info: dict[str, Any] = {TRUNCATED: bool(step.done[0] and step.discount[0])}
        if step.done[0]:
            info["episode_info"] = _episode_info(step.episode)
        return self._row(step.next_obs), step.reward[0], step.done[0], info

    def _row(self, obs: Tree) -> Tree:
        return cast(self._arrays.task.observation_space, take(obs, 0))


@ENV_REGISTRY.register("RecSim-v1")
class GoogleRecSimEnv(Env):
    settings_class = RecSimSettings

    def _build(self) -> tuple[spaces.Space, spaces.Space]:
        s = self.settings
        self._env, self._mask = make_recsim_env(s.model_dump()), {}
        if s.convert_to_discrete_action_space:
            self._mask[ACTION_MASK] = SlateNumbering(SlateSpace(s.num_candidates, s.slate_size)).distinct()
        return recsim_spaces(s)

    def _reseed(self) -> None:
        self._env.seed(draw_seed(self.rng))

    def _reset(self) -> Tree:
        self._figures = EpisodeFigures(1, SCENARIOS[self.settings.scenario].topics)
        return self._env.reset() | tree_map(np.copy, self._mask)

    def _step(self, action: Any) -> tuple[Tree, float, bool, dict[str, Any]]:
        obs, reward, done, info = self._env.step(action)
        self._figures.add(take(stack(obs["response"]), None), np.array([reward]))
        if done:
            info["episode_info"] = _episode_info(self._figures.finish(np.ones(1, bool)))
        return obs | tree_map(np.copy, self._mask), reward, done, info
