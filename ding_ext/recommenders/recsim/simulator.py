"""The built-in simulator: any number of users, stepped as arrays."""

import numpy as np
from gym import spaces

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task, Transitions, VectorEnv
from ding_ext.core.spaces import ACTION_MASK, SlateSpace, ordered_dict_space
from ding_ext.core.trees import Tree, take
from ding_ext.recommenders.recsim.scenarios import Arrays
from ding_ext.recommenders.recsim.settings import RecSimSettings
from ding_ext.recommenders.recsim.slates import EpisodeMetrics, SlateNumbering, check_slates

MAX_DOCUMENTS = 10_000_000  # users times candidates


def recsim_spaces(
    user: spaces.Space, document: spaces.Space, response: spaces.Dict, slates: SlateSpace, numbered: bool = False
) -> tuple[spaces.Dict, spaces.Space]:
    """The observation and action spaces of a slate env. If `numbered`, each slate is one Discrete action."""
    parts = {
        "doc": ordered_dict_space({str(index): document for index in range(slates.num_candidates)}),
        "response": spaces.Tuple([response] * slates.slate_size),
        "user": user,
    }
    if not numbered:
        return ordered_dict_space(parts), slates
    actions = SlateNumbering(slates).space
    return ordered_dict_space(parts | {ACTION_MASK: spaces.Box(0, 1, (actions.n,), np.int8)}), actions


class RecSimArrays(VectorEnv):
    saved = ("obs", "_users", "_documents", "_metrics", "_rng")

    def __init__(self, settings: RecSimSettings, num_envs: int) -> None:
        self._settings, self._scenario = settings, settings.make_scenario()
        self._shape = num_envs, settings.num_candidates
        if num_envs * settings.num_candidates > MAX_DOCUMENTS:
            raise ConfigError(
                f"{num_envs} envs of num_candidates={settings.num_candidates} exceed the limit of "
                f"{MAX_DOCUMENTS:,} documents at a time. Use fewer envs."
            )
        slates = SlateSpace(settings.num_candidates, settings.slate_size)
        numbered = settings.convert_to_discrete_action_space
        self.task = Task(*recsim_spaces(*self._scenario.parts(), slates, numbered), num_envs)
        self._fields = self.task.observation_space["response"][0].spaces
        self._row_starts = np.arange(num_envs)[:, None] * settings.num_candidates
        self._numbering: SlateNumbering | None = None
        self._mask: Arrays = {}
        if numbered:
            self._numbering = SlateNumbering(slates)
            distinct = self._numbering.distinct()
            self._mask[ACTION_MASK] = np.broadcast_to(distinct, (num_envs, len(distinct)))

    def reset(self, seed: int) -> None:
        (users, candidates), scenario = self._shape, self._scenario
        self._rng = np.random.default_rng(seed)
        self._users, self._metrics = scenario.new_users(users, self._rng), EpisodeMetrics(users, scenario.topics)
        if self._settings.resample_documents:
            self._documents = scenario.new_documents(self._shape, self._rng)
        else:  # the fixed candidates are the task, so training and evaluation must share them
            fixed = scenario.new_documents((1, candidates), np.random.default_rng(self._settings.seed))
            self._documents = {name: array.repeat(users, axis=0) for name, array in fixed.items()}
        silence = {name: np.zeros((users, self._settings.slate_size)) for name in self._fields}
        self.obs = self._observe(self._observe_documents(), silence)

    def step(self, actions: np.ndarray) -> Transitions:
        settings, scenario, obs = self._settings, self._scenario, self.obs
        slates = actions if self._numbering is None else self._numbering.slates(actions)
        check_slates(slates, settings.num_candidates, (self._shape[0], settings.slate_size))
        shown = {name: array.take(self._row_starts + slates) for name, array in self._documents.items()}
        response, reward, terminated = scenario.respond(self._users, shown, self._rng)
        self._metrics.add(response, reward)
        if settings.resample_documents:
            self._documents = scenario.new_documents(self._shape, self._rng)
        self.obs = next_obs = self._observe(self._observe_documents(), response)

        done, episode = terminated | (self._metrics.steps >= (settings.time_limit or np.inf)), {}
        if finished := np.count_nonzero(done):
            episode = self._metrics.finish(done)
            for name, array in scenario.new_users(finished, self._rng).items():
                self._users[name][done] = array
            # No one has been shown these documents yet, so a new user can have them.
            self.obs = self._observe(next_obs["doc"], {name: x * ~done[:, None] for name, x in response.items()})
        discount = (~terminated).astype(np.float32)
        return Transitions(obs, actions, reward.astype(np.float32), next_obs, discount, done, episode)

    def _observe_documents(self) -> Tree:
        seen = self._scenario.observe_documents(self._documents)
        return {str(index): take(seen, np.s_[:, index]) for index in range(self._shape[1])}

    def _observe(self, documents: Tree, response: Arrays) -> Tree:
        typed = {name: response[name].astype(space.dtype) for name, space in self._fields.items()}
        slots = tuple(take(typed, np.s_[:, slot]) for slot in range(self._settings.slate_size))
        return {"doc": documents, "response": slots, "user": self._scenario.observe_users(self._users), **self._mask}
