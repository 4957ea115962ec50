"""The adapter to one Gymnasium env."""

import sys
from collections.abc import Collection

from ding_ext.core.conversion import action_converter
from ding_ext.core.protocols import Task
from ding_ext.core.trees import Tree
from ding_ext.envs.gymnasium.goals import goal_of
from ding_ext.envs.gymnasium.loading import GymnasiumSettings, load_env, reseed, reward_threshold, time_limit
from ding_ext.envs.gymnasium.observations import Observations
from ding_ext.envs.headless import prepare_mujoco_renderer
from ding_ext.envs.players import Player, Step, Survey


class GymnasiumPlayer(Player):
    def __init__(self, settings: GymnasiumSettings, ignore: Collection[str] = ()) -> None:
        self.env = env = load_env(settings)
        self._settings, self._convert = settings, action_converter(env.action_space)
        self._read = Observations(env, settings.info_mask, ignore)
        self._next_seed: int | None = None

    def survey(self) -> Survey:
        env, settings = self.env, self._settings
        read, goal = self._read, goal_of(env, self._read.space, settings.terminate_on_goal)
        task = Task(read.space, read.action_space, 1, goal, time_limit(env), read.interface)
        return Survey(task, read.unreadable, reward_threshold(env, settings))

    def seed(self, seed: int) -> None:
        self._next_seed = seed
        reseed(self.env, seed)

    def reset(self) -> Tree:
        seed, self._next_seed = self._next_seed, None
        return self._read(*self.env.reset(seed=seed))

    def step(self, action: Tree) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(self._convert(action))
        return self._read(obs, info), float(reward), float(not terminated), bool(terminated or truncated), info

    def enable_render(self) -> None:
        """Gymnasium fixes the mode when it makes an env."""
        if "rgb_array" not in self.env.metadata.get("render_modes", ()):
            raise NotImplementedError
        if "mujoco" in sys.modules:
            prepare_mujoco_renderer()
        self.env.close()
        self.env = load_env(self._settings, for_video=True)
        self._read.use(self.env)
