"""Playing a policy in a model of the log, to see where it leads.

Actions that were each tried before can still add up to states that the log never saw. In the model, a step goes as one
of the nearest logged steps went, moved by what a regression makes of the difference between the two.
"""

from typing import NamedTuple

import numpy as np

from ding_ext.control_logs.log import ControlLog
from ding_ext.control_logs.regression import Features, fit, without_spikes
from ding_ext.core.protocols import Task
from ding_ext.core.randomness import spawn
from ding_ext.policies import Policy

_EPISODES, _STEPS, _MOST_ROWS, _NEIGHBOURS = 64, 100, 20_000, 8
_FAMILIAR = 0.99  # the quantile of logged steps' distances from their neighbours


class Played(NamedTuple):
    returns: np.ndarray  # [episodes]. Every policy gets the same random numbers
    unfamiliar: float  # the share of steps that are far from all logged ones


class LogModel:
    def __init__(self, log: ControlLog, task: Task, seed: int) -> None:
        from scipy.spatial import KDTree

        self._log, self._task, self._seed, rng = log, task, seed, spawn(seed, "model")
        rows = rng.permutation(np.flatnonzero(log.has_outcome | log.is_final))[:_MOST_ROWS]
        pairs, self._ends = np.c_[log.obs[rows], log.actions_in(task)[rows]].astype(np.float64), log.is_final[rows]
        self._features = Features(pairs, rng)
        features = self._features(pairs)
        after = without_spikes(np.where(self._ends[:, None], log.obs[rows], log.next_obs[rows]))
        self._whole, is_flag = (log.obs == log.obs.round()).all(0), np.isin(log.obs, (0, 1)).all(0)
        moves = fit(features[~self._ends], after[~self._ends]) * ~is_flag  # so that one-hots and masks stay valid
        self._weights = np.c_[moves, fit(features, reward := np.asarray(log.reward)[rows])]
        outcomes = np.c_[after, reward]
        self._residuals, self._range = outcomes - features @ self._weights, (outcomes.min(0), outcomes.max(0))
        self._tree, self._ranks = KDTree(self._features.standardised(pairs)), 1 + np.arange(min(_NEIGHBOURS, len(rows)))
        self._far = np.quantile(self._tree.query(self._tree.data[:1000], self._ranks + 1)[0][:, -1], _FAMILIAR)

    def play(self, policy: Policy) -> Played:
        log, rng, episodes = self._log, spawn(self._seed, "rollouts"), np.arange(_EPISODES)
        obs, playing = log.obs[rng.choice(log.starts, _EPISODES)], np.ones(_EPISODES, bool)
        returns, far = np.zeros(_EPISODES), list[bool]()
        for _ in range(min(log.lengths.max(), _STEPS)):
            pairs = np.c_[obs, policy.compute_actions(log.observations(self._task, obs))[0].reshape(_EPISODES, -1)]
            distances, nearest = self._tree.query(self._features.standardised(pairs), self._ranks, eps=1)
            like = nearest[episodes, rng.integers(len(self._ranks), size=_EPISODES)]
            outcomes = (self._features(pairs) @ self._weights + self._residuals[like]).clip(*self._range)
            returns += playing * outcomes[:, -1]
            far.extend(distances[playing, -1] > self._far)
            obs, playing = (
                np.where(self._whole, outcomes[:, :-1].round(), outcomes[:, :-1]),
                playing & ~self._ends[like],
            )
        return Played(returns, float(np.mean(far)))
