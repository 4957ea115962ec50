"""A Gymnasium env as a BaseEnv, for DI-engine's pipelines and `make_env`. Our loop does not go through it."""

from collections.abc import Collection
from typing import Any

import numpy as np
from ding.utils import ENV_REGISTRY
from gym import spaces

from ding_ext.core.conversion import readable_part
from ding_ext.core.randomness import draw_seed
from ding_ext.core.spaces import ListSpace, leaf_spaces, with_float32
from ding_ext.core.trees import Tree
from ding_ext.envs.base import TRUNCATED, Env
from ding_ext.envs.gymnasium.loading import GymnasiumSettings
from ding_ext.envs.gymnasium.single import GymnasiumPlayer
from ding_ext.envs.info import SUCCESS_KEYS, as_success

_NUMERIC = int, float, np.number, np.bool_, np.ndarray


@ENV_REGISTRY.register("gymnasium")
class GymnasiumEnv(Env):
    settings_class = GymnasiumSettings
    settings: GymnasiumSettings

    def enable_render(self) -> None:
        self.player.enable_render()
        self.metadata = {"render_fps": self.player.env.metadata.get("render_fps")}

    def render(self, mode: str = "rgb_array") -> np.ndarray:
        if self.player.env.render_mode != "rgb_array":
            raise RuntimeError("Call enable_render() before reset(), since Gymnasium fixes the mode at creation.")
        return self.player.env.render()

    def unreadable_but(self, ignore: Collection[str]) -> list[str]:
        space, unreadable = readable_part(self.player.env.observation_space, ignore)
        lists = [".".join(map(str, path)) for path, leaf in leaf_spaces(space) if isinstance(leaf, ListSpace)]
        return unreadable + lists

    def close(self) -> None:
        super().close()
        self.player.env.close()

    def _build(self) -> tuple[spaces.Space, spaces.Space]:
        self.player = GymnasiumPlayer(self.settings, ignore=["*"])  # DI-engine's models read only arrays
        self._metrics: dict[str, float] = {}
        task, _, self.reward_threshold = self.player.survey()
        self.goal, self.time_limit, self.interface = task.goal, task.time_limit, task.interface
        return with_float32(task.observation_space), task.action_space

    def _reseed(self) -> None:
        self.player.seed(draw_seed(self.rng))

    def _reset(self) -> Tree:
        self._metrics = dict.fromkeys(self._metrics, 0.0)
        return self.player.reset()

    def _step(self, action: Any) -> tuple[Tree, float, bool, dict[str, Any]]:
        obs, reward, goes_on, done, given = self.player.step(action)
        # DI-engine's env managers turn all of an info into arrays.
        info = {key: value for key, value in given.items() if isinstance(value, _NUMERIC) or key == "item_rewards"}
        for key in SUCCESS_KEYS:
            if not np.isnan(success := as_success(given.get(key))):
                self._metrics = {"success": success}
        if done and self._metrics:
            info["episode_info"] = self._metrics
        return obs, reward, done, info | {TRUNCATED: done and goes_on > 0}
