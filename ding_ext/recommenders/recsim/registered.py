"""Both simulators as registered BaseEnvs, with the same spaces and metrics."""

from typing import Any

import numpy as np
from ding.utils import ENV_REGISTRY
from gym import spaces

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import VectorEnv
from ding_ext.core.randomness import draw_seed
from ding_ext.core.spaces import ACTION_MASK, with_float32
from ding_ext.core.trees import Tree, stack, take
from ding_ext.envs.base import TRUNCATED, Env
from ding_ext.recommenders.recsim.google import Simulation
from ding_ext.recommenders.recsim.settings import GoogleRecSimSettings, RecSimSettings
from ding_ext.recommenders.recsim.simulator import RecSimArrays, recsim_spaces
from ding_ext.recommenders.recsim.slates import EpisodeMetrics, SlateNumbering
from ding_ext.recommenders.recsim.wrappers import MultiDiscreteToDiscreteActionWrapper


def _episode_info(metrics: dict[str, np.ndarray]) -> dict[str, float]:
    return {name: float(values[0]) for name, values in metrics.items() if name != "return"}


@ENV_REGISTRY.register("recsim")
class RecSimEnv(Env):
    """One user of the built-in simulator."""

    settings_class = RecSimSettings

    def make_twin(self, num_envs: int) -> VectorEnv:
        return RecSimArrays(self.settings, num_envs)

    def _build(self) -> tuple[spaces.Space, spaces.Space]:
        self._arrays, self.rng = self.make_twin(1), np.random.default_rng(self.settings.seed)
        self.time_limit = self.settings.time_limit
        return self._arrays.task.observation_space, self._arrays.task.action_space

    def _reset(self) -> Tree:
        self._arrays.reset(draw_seed(self.rng))
        return take(self._arrays.obs, 0)

    def _step(self, action: Any) -> tuple[Tree, float, bool, dict[str, Any]]:
        step = self._arrays.step(np.asarray(action)[None])
        info: dict[str, Any] = {TRUNCATED: bool(step.done[0] and step.discount[0])}
        if step.done[0]:
            info["episode_info"] = _episode_info(step.episode)
        return take(step.next_obs, 0), step.reward[0], step.done[0], info


@ENV_REGISTRY.register("RecSim-v1")
class GoogleRecSimEnv(Env):
    """One user of Google's simulator."""

    settings_class = GoogleRecSimSettings

    def _build(self) -> tuple[spaces.Space, spaces.Space]:
        self._env, self.time_limit = Simulation(self.settings), self.settings.time_limit
        parts, slates = with_float32(self._env.observation_space), self._env.action_space
        self._response, numbered = parts["response"][0], self.settings.convert_to_discrete_action_space
        if not isinstance(self._response, spaces.Dict) or "click" not in self._response.spaces:
            raise ConfigError(f"A response must be a Dict with the key `click`, but this env's is {self._response}.")
        found = recsim_spaces(parts["user"], parts["doc"]["0"], self._response, slates, numbered)
        self._mask = {}
        if numbered:
            self._env = MultiDiscreteToDiscreteActionWrapper(self._env)
            self._mask[ACTION_MASK] = SlateNumbering(slates).distinct()
        return found

    def _reseed(self) -> None:
        self._env.seed(draw_seed(self.rng))

    def _reset(self) -> Tree:
        self._metrics = EpisodeMetrics(1, getattr(self._response.spaces.get("cluster_id"), "n", 1))
        return self._env.reset() | self._mask

    def _step(self, action: Any) -> tuple[Tree, float, bool, dict[str, Any]]:
        obs, reward, done, info = self._env.step(action)
        self._metrics.add(take(stack(obs["response"]), None), np.array([reward]))
        if done:
            info["episode_info"] = _episode_info(self._metrics.finish(np.ones(1, bool)))
        return obs | self._mask, reward, done, info
