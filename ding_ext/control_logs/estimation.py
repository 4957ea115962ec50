"""A policy's return, estimated from episodes that another policy played.

This is fitted Q evaluation on fixed random features, which has a closed form (Duan and Wang 2020): least squares
predicts the reward and the next step's features, and the start's features are rolled forward. The interval is a
jackknife over episodes, so it covers the chance in the log. For the model's error, it spans several sets of features.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ding_ext.control_logs.log import ControlLog
from ding_ext.core.randomness import spawn
from ding_ext.core.statistics import Estimate

_GROUPS = 10  # of episodes, each of which the jackknife leaves out in turn
_T = 2.262  # Student's quantile at 97.5%, for 9 degrees of freedom
_FEATURES, _STEPS_FOR_A_FEATURE = 256, 20
_RIDGE = 1e-5  # of a feature's mean square
_LONGER = 1.5  # times the longest logged episode: beyond that, nothing is known of when an episode would be cut


class Pairs(NamedTuple):
    """Rows [S, numbers] of an observation and an action, side by side."""

    logged: np.ndarray
    chosen: np.ndarray  # the same observation, with the policy's action
    after: np.ndarray  # the next observation, with the policy's action


def estimate(log: ControlLog, views: Sequence[Pairs], seed: int) -> dict[str, Estimate]:
    """The policy's `return`, and its `gain` over the log's own. Each of the `views` gives a model."""
    group, survival = np.arange(len(log.lengths)) % _GROUPS, _survival(log)
    logged = _leaving_out(np.bincount(group, log.returns)) / _leaving_out(np.bincount(group))
    rng, size = spawn(seed, "features"), min(_FEATURES, len(log.obs) // _STEPS_FOR_A_FEATURE)
    views = [Pairs(*((rows - view.logged.mean(0)) / _deviation(view.logged) for rows in view)) for view in views]
    returns, lengths = np.stack([_roll(log, view, group, survival, _Features(view, size, rng)) for view in views], 1)
    if not (np.isfinite(returns).all() and (lengths > 0).all() and (lengths < _LONGER * log.lengths.max()).all()):
        reason = "The policy would lead to states, or to episodes of a length, that the log says too little about."
        return dict.fromkeys(("return", "gain"), Estimate(reason=reason))
    return {"return": _interval(returns), "gain": _interval(returns - logged)}


class _Features:
    """A constant, the inputs, and random ReLUs of a few inputs each, whose kinks pass through logged rows."""

    def __init__(self, pairs: Pairs, size: int, rng: np.random.Generator) -> None:
        inputs = pairs.logged.shape[1]
        used = rng.random((inputs, size)) < np.maximum(rng.random(size), 2 / inputs)
        self._weights = rng.standard_normal((inputs, size)) * used / np.sqrt(np.maximum(used.sum(0), 1))
        anchors = pairs.logged[rng.integers(len(pairs.logged), size=size)]
        self._biases = -(anchors * self._weights.T).sum(1)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.c_[np.ones(len(rows)), rows, np.maximum(rows @ self._weights + self._biases, 0)]


def _roll(log: ControlLog, pairs: Pairs, group: np.ndarray, survival: np.ndarray, features: _Features) -> np.ndarray:
    """[2, 1 + groups]: the return and the length of the policy's episodes, from all groups and from all but each."""
    grams, moments, starts = [], [], []
    for index in range(_GROUPS):
        rows = np.flatnonzero((group[log.episode] == index) & log.has_outcome)
        now, after = features(pairs.logged[rows]), features(pairs.after[rows]) * ~log.terminated[rows, None]
        grams.append(now.T @ now)
        moments.append(now.T @ np.c_[after, np.asarray(log.reward)[rows]])
        starts.append(features(pairs.chosen[log.starts[group == index]]).sum(0))
    found = []
    for gram, moment, start in zip(*(_leaving_out(np.array(each)) for each in (grams, moments, starts)), strict=True):
        ridge = _RIDGE * gram[0, 0] * np.diag(np.arange(len(gram)) > 0)  # the constant is exact, so no mass is lost
        fitted = np.linalg.solve(gram + ridge, moment)
        visits = _visits(start / start[0], np.ascontiguousarray(fitted[:, :-1]), survival)
        found.append((visits @ fitted[:, -1], visits[0]))
    return np.transpose(found)


def _visits(start: np.ndarray, transition: np.ndarray, survival: np.ndarray) -> np.ndarray:
    """The expected sum of the features over an episode."""
    total, now = np.zeros_like(start), start
    with np.errstate(all="ignore"):  # a model that diverges gives no estimate
        for share in survival[:-1]:
            total, now = total + share * now, now @ transition
        return total + survival[-1] * np.linalg.solve((np.eye(len(now)) - transition).T, now) if survival[-1] else total


def _survival(log: ControlLog) -> np.ndarray:
    """For each step from 0, the chance that no time limit has cut an episode before it (Kaplan and Meier 1958).

    The last chance holds for all later steps.
    """
    cuts = np.bincount(log.lengths[~log.ends], minlength=1)
    at_risk = np.bincount(log.lengths)[::-1].cumsum()[::-1][: len(cuts)]
    return np.cumprod(1 - cuts / at_risk)


def _leaving_out(sums: np.ndarray) -> np.ndarray:
    """[groups, ...] to [1 + groups, ...]: the total, then the total without each group."""
    total = sums.sum(0, keepdims=True)
    return np.concatenate([total, total - sums])


def _interval(values: np.ndarray) -> Estimate:
    """values: [models, 1 + groups]."""
    whole, margin = values[:, 0], _T * np.sqrt(_GROUPS - 1) * values[:, 1:].std(1)
    return Estimate(float(whole.mean()), float((whole - margin).min()), float((whole + margin).max()))


def _deviation(rows: np.ndarray) -> np.ndarray:
    return np.where(np.ptp(rows, axis=0) > 0, rows.std(0), np.inf)
