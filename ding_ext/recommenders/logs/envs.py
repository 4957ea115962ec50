"""A log in the place of an env: its spaces, and its sessions played back."""

import hashlib
from typing import Any, NoReturn

import numpy as np
from gym import spaces

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task, Transitions, VectorEnv
from ding_ext.core.spaces import ACTION_MASK, SlateSpace, ordered_dict_space
from ding_ext.core.trees import leaves
from ding_ext.envs.base import Env, EnvSettings
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.logs.schema import PARTS, Feature, Part, Schema
from ding_ext.recommenders.recsim.settings import Candidates, Slots
from ding_ext.recommenders.recsim.simulator import recsim_spaces


class LogSpacesSettings(EnvSettings):
    """`train --data` writes these from the log, so that the policy loads without it."""

    num_candidates: Candidates  # the most that a step offers
    slate_size: Slots  # the items that each step shows
    ragged: bool = False  # some steps offer fewer, and an action mask says which are there
    user: tuple[Feature, ...] = ()  # the user's features
    item: tuple[Feature, ...] = ()  # an item's features
    response: tuple[Feature, ...] = ()  # a response's features, beside the click

    @classmethod
    def of_log(cls, log: Log) -> "LogSpacesSettings":
        features: Any = {name: part.features for name, part in log.schema.parts.items()}
        slates = log.slates
        return cls(num_candidates=slates.num_candidates, slate_size=slates.slate_size, ragged=log.is_ragged, **features)

    def make_schema(self) -> Schema:
        return Schema({part: Part.of_features(part, getattr(self, part)) for part in PARTS})


class LogSpaces(Env):
    """The env of a run that has no simulator: spaces, and nothing to play."""

    settings_class = LogSpacesSettings

    def _build(self) -> tuple[spaces.Space, spaces.Space]:
        s = self.settings
        user, item, response = (part.space for part in s.make_schema().parts.values())
        observations, actions = recsim_spaces(user, item, response, SlateSpace(s.num_candidates, s.slate_size))
        mask = {ACTION_MASK: spaces.Box(0, 1, (s.num_candidates,), np.int8)} if s.ragged else {}
        return ordered_dict_space(observations.spaces | mask), actions

    def _reset(self) -> NoReturn:
        raise ConfigError("This run learned from a log, and has no simulator. Name one, such as env.type=recsim.")

    def _step(self, action: Any) -> NoReturn:
        self._reset()


class Playback(VectorEnv):
    """Each env plays sessions drawn at random. It ignores the actions, and its transitions hold the logged slates."""

    saved = ("obs", "_at", "_rng", "_digest")

    def __init__(self, log: Log, task: Task) -> None:
        self._log, self.task = log, task
        self._returns = np.bincount(log.session, log.reward)[log.session]
        # A session that was cut at the simulator's time limit had a future. Any other end is taken as the user's own.
        self._discount = (~log.is_last | (log.elapsed + 1 == task.time_limit)).astype(np.float32)
        digest = hashlib.sha256()
        for array in leaves((log.lengths, log.user, log.items, log.candidates, log.slate, log.response, log.reward)):
            digest.update(array.tobytes())
        self._digest = digest.hexdigest()

    def reset(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._at = self._rng.choice(self._log.starts, self.task.num_envs)
        self.obs = self._log.before(self._at)

    def step(self, actions: np.ndarray) -> Transitions:
        log, at, obs = self._log, self._at, self.obs
        self.obs = next_obs = log.after(at)
        self._at, done = at + 1, log.is_last[at]
        if done.any():
            self._at[done] = self._rng.choice(log.starts, done.sum())
            self.obs = log.before(self._at)
        episode = {"return": self._returns[at]}
        return Transitions(obs, log.slate[at], log.reward[at], next_obs, self._discount[at], done, episode)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["digest"] != self._digest:
            raise ConfigError("The log has changed since this run began. Start a new run, with init_from=RUN_DIR.")
        super().load_state_dict(state)
