"""A policy's return, estimated from episodes that another policy played.

This is fitted Q evaluation on fixed random features, which has a closed form (Duan and Wang 2020): least squares
predicts the reward and the next step's features, and the start's features are rolled forward. The interval is a
jackknife over episodes, so it covers the chance in the log. For the model's error, it spans several sets of features.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ding_ext.control_logs.log import ControlLog
from ding_ext.control_logs.regression import Features, solve
from ding_ext.core.randomness import spawn
from ding_ext.core.statistics import Estimate

TOO_LITTLE = "The policy would lead to states, or to episodes of a length, that the log says too little about."
_GROUPS = 10  # of episodes, each of which the jackknife leaves out in turn
_T = 2.262  # Student's quantile at 97.5%, for 9 degrees of freedom
_LONGER = 1.5  # times the longest logged episode: beyond that, nothing is known of when an episode would be cut
_AT_A_LIMIT = 0.1  # if this share of the episodes is longest, a limit of steps ended them, whatever the log calls it
_STEADYING = 0.3  # the least ridge, in rows. Features that few rows reach would make a small log's model diverge
_SLACK = 0.05  # of a typical return. An estimate that passes the possible by more comes from a broken model


class Pairs(NamedTuple):
    """Rows [S, numbers] of an observation and an action, side by side."""

    logged: np.ndarray
    chosen: np.ndarray  # the same observation, with the policy's action
    after: np.ndarray  # the next observation, with the policy's action


def estimate(log: ControlLog, views: Sequence[Pairs], seed: int) -> dict[str, Estimate]:
    """The policy's `return`, and its `gain` over the log's own. Each of the `views` gives a model."""
    group, is_longest = np.arange(len(log.lengths)) % _GROUPS, log.lengths == log.lengths.max()
    cut, rng = ~log.ends | (is_longest & (is_longest.mean() > _AT_A_LIMIT)), spawn(seed, "features")
    logged = _leaving_out(np.bincount(group, log.returns)) / _leaving_out(np.bincount(group))
    returns, lengths = np.stack([_roll(log, view, group, cut, Features(view.logged, rng)) for view in views], 1)
    if np.isfinite(returns).all() and (lengths > 0).all() and (lengths < _LONGER * log.lengths.max()).all():
        (least, most), (value, low, high) = _possible(log, cut), _interval(returns)
        slack = _SLACK * np.sqrt(np.square(log.returns).mean())
        if least - slack <= value <= most + slack and (least - slack <= low or high <= most + slack):
            returns = returns + (returns[:, :1].clip(least, most) - returns[:, :1])
            own = _interval(returns).clip(least, most).tolist()
            return {"return": Estimate(*own), "gain": Estimate(*_interval(returns - logged).tolist())}
    return dict.fromkeys(("return", "gain"), Estimate(reason=TOO_LITTLE))


def _possible(log: ControlLog, cut: np.ndarray) -> tuple[float, float]:
    """The least and the most that an episode can earn, by the log's lengths, its last rewards, and its others."""
    reward, longest = np.asarray(log.reward, np.float64), log.lengths.max() * (1 if cut.any() else _LONGER)
    last, others = reward[log.is_last], reward[~log.is_last] if longest > _LONGER else np.zeros(1)
    sums = np.outer([others.min(), others.max()], [0 if log.ends.any() else log.lengths.min() - 1, longest - 1])
    # Where last steps are like any other, their few rewards need not show the whole range.
    last = reward if others.min() <= np.median(last) <= others.max() else last
    return sums.min() + last.min(), sums.max() + last.max()


def _roll(log: ControlLog, pairs: Pairs, group: np.ndarray, cut: np.ndarray, features: Features) -> np.ndarray:
    """[2, 1 + groups]: the return and the length of the policy's episodes, from all groups and from all but each."""
    at_a_cut, linear, sums = log.is_last & cut[log.episode], 1 + pairs.logged.shape[1], []
    for index in range(_GROUPS):
        rows = np.flatnonzero(group[log.episode] == index)
        now, after = features(pairs.logged[rows]), features(pairs.after[rows]) * ~log.terminated[rows, None]
        moving = now * (log.has_outcome & ~at_a_cut)[rows, None]
        earning = np.c_[now, now[:, :linear] * at_a_cut[rows, None]]  # a last step may also pay for the whole episode
        start = features(pairs.chosen[log.starts[group == index]]).sum(0)
        moments = moving.T @ now, moving.T @ after, earning.T @ earning, earning.T @ np.asarray(log.reward)[rows]
        sums.append((*moments, start))
    found, totals = [], (_leaving_out(np.array(each)) for each in zip(*sums, strict=True))
    for left_out, (moving, after, earning, reward, start) in enumerate(zip(*totals, strict=True), -1):
        survival = _survival(log.lengths[group != left_out], cut[group != left_out])
        visits, last = _visits(start / start[0], solve(moving, after, _STEADYING), survival)
        found.append((np.r_[visits, last[:linear]] @ solve(earning, reward), visits[0]))
    return np.transpose(found)


def _visits(start: np.ndarray, transition: np.ndarray, survival: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The expected sum of the features over an episode, and over the steps at which one is cut."""
    path = [start]
    with np.errstate(all="ignore"):  # a model that diverges gives no estimate
        for _ in survival[1:]:
            after = path[-1] @ transition
            path.append(after / max(after[0] / path[-1][0], 1))  # no chance of ending is below 0
        if survival[-1]:  # the last entry then stands for all later steps
            path[-1] = np.linalg.solve((np.eye(len(start)) - transition).T, path[-1])
        return survival @ path, np.r_[-np.diff(survival), 0] @ path


def _survival(lengths: np.ndarray, cut: np.ndarray) -> np.ndarray:
    """For each step from 0, the chance that no time limit has cut an episode before it (Kaplan and Meier 1958).

    The last chance holds for all later steps. An episode that really ended hides whether it would have been cut there.
    """
    cut = cut | ((lengths == lengths.max()) & (cut.mean() > _AT_A_LIMIT))  # where cuts are common, all get one
    cuts = np.bincount(lengths[cut], minlength=1)
    longer = len(lengths) - np.bincount(lengths).cumsum()[: len(cuts)]
    return np.cumprod(longer / np.maximum(longer + cuts, 1))


def _leaving_out(sums: np.ndarray) -> np.ndarray:
    """[groups, ...] to [1 + groups, ...]: the total, then the total without each group."""
    total = sums.sum(0, keepdims=True)
    return np.concatenate([total, total - sums])


def _interval(values: np.ndarray) -> np.ndarray:
    """[models, 1 + groups] to the value, and the low and the high end."""
    whole, margin = values[:, 0], _T * np.sqrt(_GROUPS - 1) * values[:, 1:].std(1)
    return np.array([whole.mean(), (whole - margin).min(), (whole + margin).max()])
