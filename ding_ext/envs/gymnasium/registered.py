"""A Gymnasium env as a BaseEnv, for DI-engine's pipelines and `make_env`. Our loop does not go through it."""

from typing import Any

import numpy as np
from ding.utils import ENV_REGISTRY
from gym import spaces

from ding_ext.core.randomness import draw_seed
from ding_ext.core.trees import Tree
from ding_ext.envs.base import TRUNCATED, Env
from ding_ext.envs.gymnasium.loading import GymnasiumSettings
from ding_ext.envs.gymnasium.single import GymnasiumPlayer


@ENV_REGISTRY.register("gymnasium")
class GymnasiumEnv(Env):
    settings_class = GymnasiumSettings
    settings: GymnasiumSettings

    def enable_render(self) -> None:
        self._player.enable_render()
        self.metadata = {"render_fps": self._player.env.metadata.get("render_fps")}

    def render(self, mode: str = "rgb_array") -> np.ndarray:
        if self._player.env.render_mode != "rgb_array":
            raise RuntimeError("Call enable_render() before reset(), since Gymnasium fixes the mode at creation.")
        return self._player.env.render()

    def close(self) -> None:
        super().close()
        self._player.env.close()

    def _build(self) -> tuple[spaces.Space, spaces.Space]:
        self._player = GymnasiumPlayer(self.settings)
        task, self.left_out, self.reward_threshold = self._player.survey()
        self.goal, self.time_limit = task.goal, task.time_limit
        return task.observation_space, task.action_space

    def _reseed(self) -> None:
        self._player.seed(draw_seed(self.rng))

    def _reset(self) -> Tree:
        return self._player.reset()

    def _step(self, action: Any) -> tuple[Tree, float, bool, dict[str, Any]]:
        obs, reward, discount, done, details = self._player.step(action)
        info: dict[str, Any] = {TRUNCATED: done and discount > 0}
        if done and "success" in (metrics := self._player.episode_metrics(details)):
            info["episode_info"] = {"success": metrics["success"]}
        return obs, reward, done, info
