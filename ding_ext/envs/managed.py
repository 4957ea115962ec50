"""Single envs as a VectorEnv.

Gymnasium's own vector envs cannot leave finished envs out of an evaluation, nor keep the global generators private.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from ding_ext.core.protocols import Task, Transitions, VectorEnv
from ding_ext.core.randomness import draw_seed
from ding_ext.core.trees import Tree, replace_rows, take, tree_map
from ding_ext.envs.group import EnvGroup, GroupStep
from ding_ext.envs.info import InfoReader, columns_of_rows, keys_to_read
from ding_ext.envs.players import Player
from ding_ext.envs.workers import LocalGroup, WorkerGroup


class ManagedEnvs(VectorEnv):
    """The envs are shared out among `processes` workers, or with 0 stay in this process."""

    can_rest = True

    def __init__(self, makers: Sequence[Callable[[], Player]], task: Task, processes: int) -> None:
        self.task, place = task, WorkerGroup if processes else LocalGroup
        shares = np.array_split(np.arange(task.num_envs), min(max(processes, 1), task.num_envs))
        self._shares = [slice(share[0], share[-1] + 1) for share in shares]
        observed = task.observation_space, keys_to_read(task)
        self._groups = [place(functools.partial(EnvGroup, makers[rows], *observed)) for rows in self._shares]

    def reset(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        globals_seed = draw_seed(rng)
        seeds = [draw_seed(rng) for _ in range(self.task.num_envs)]
        for index, (group, rows) in enumerate(zip(self._groups, self._shares, strict=True)):
            group.ask("reset", seeds[rows], globals_seed + index)
        self.obs = _join([group.answer() for group in self._groups])
        self._returns, self._resting = np.zeros(len(seeds)), np.zeros(len(seeds), bool)
        self._begun, self._info = False, InfoReader(self.task)

    def reseed(self, seed: int) -> None:
        for group, rows in zip(self._groups, self._shares, strict=True):
            group.ask("reseed", seed + int(rows.start))
            group.answer()

    def rest(self, envs: np.ndarray) -> None:
        self._resting = envs.copy()

    def begin_step(self, actions: Tree) -> None:
        for group, rows in zip(self._groups, self._shares, strict=True):
            group.ask("step", take(actions, rows), self._resting[rows])
        self._begun = True

    def step(self, actions: Tree) -> Transitions:
        if not self._begun:
            self.begin_step(actions)
        self._begun = False
        steps: list[GroupStep] = [group.answer() for group in self._groups]
        next_obs, reward, discount, done = _join([step[:4] for step in steps])
        obs, self.obs = self.obs, next_obs
        self._returns += reward
        self.seconds += sum(step.seconds for step in steps)
        episode = {"return": self._returns.copy()}
        if metrics := [given for step in steps for given in step.metrics]:
            self.obs = replace_rows(next_obs, done, _join([step.first_obs for step in steps if step.metrics]))
            for index, given in zip(np.flatnonzero(done), metrics, strict=True):
                for name, value in given.items():
                    episode.setdefault(name, np.full(len(done), np.nan))[index] = value
            self._returns[done] = 0
        columns = columns_of_rows([info for step in steps for info in step.infos])
        step = Transitions(obs, actions, reward.astype(np.float32), next_obs, discount, done, episode)
        return self._info.complete(step, columns)

    def close(self) -> None:
        while self._groups:
            self._groups.pop().close()


def _join(batches: list[Tree]) -> Tree:
    return batches[0] if len(batches) == 1 else tree_map(lambda *leaves: np.concatenate(leaves), *batches)
