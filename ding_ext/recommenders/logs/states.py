"""The few numbers that describe a step's situation to the estimators.

A policy takes sessions where the log has not been, so a value that is free in every sum over the history would be
extrapolated wildly. The history is therefore read twice, and only the two readings go on: how near the session is to
its end, and how much it earns.
"""

from collections.abc import Callable

import numpy as np
from gym import spaces

from ding_ext.core.encoding import Encoder
from ding_ext.core.trees import Tree, batch_size, take
from ding_ext.recommenders.logs.log import Log

_MAX_WIDTH = 128  # wider features are projected onto this many
_RIDGE = 1e-6
_FADING = 0.8  # what a step leaves of the recent history
_NEWTON_STEPS, _ENDING_ROWS = 15, 20_000
Fit = Callable[[np.ndarray, np.ndarray], np.ndarray]


def states(log: Log, clicked: np.ndarray, exposure: np.ndarray, half: np.ndarray) -> np.ndarray:
    """[S, size]: 1, the user and the reading of earnings; each of those times the reading of the end; its square.

    clicked: [S, 1 + width], whether there was a click and the clicked item. exposure: [S, width], the shown items.
    half: [S] bool. Each half of the sessions is read with the other's fit, or noise would pass for a pattern.
    """
    present = np.c_[np.ones(len(clicked)), encoding(log.schema.parts["user"].space, log.user)(log.user)]
    if log.lengths.max() == 1:
        return present.astype(np.float32)
    history = _history(log, np.c_[np.ones(len(clicked)), log.reward, clicked], 1.0)
    known = np.c_[history, present, _standardized(clicked)]
    ending = _reading(history, known, log.is_last, _fit_ending, half)

    # Not from past clicks. They foretell rewards by revealing a keen user, but winning more makes no one keener.
    history = np.c_[_history(log, exposure, 1.0), _history(log, exposure, _FADING)]
    known = np.c_[history, present, log.elapsed / log.lengths.max(), exposure]
    present = np.c_[present, _reading(history, known, log.reward, _fit_earning, half)]
    return np.concatenate([present, present * ending[:, None], ending[:, None] ** 2], 1, dtype=np.float32)


def encoding(space: spaces.Space, values: Tree) -> Callable[[Tree], np.ndarray]:
    """To rows of at most _MAX_WIDTH numbers. One-hots and flags stay as they are, and the rest is standardised."""
    encoder, rng = Encoder(space, rescale=False), np.random.default_rng(0)
    sample = encoder(take(values, rng.permutation(batch_size(values))[:20_000])).astype(np.float64)
    is_flag = np.isin(sample, (0, 1)).all(0)
    mean, spread = np.where(is_flag, 0, sample.mean(0)), np.where(is_flag | (sample.std(0) == 0), 1, sample.std(0))
    projection = None
    if encoder.size > _MAX_WIDTH:
        projection = rng.standard_normal((encoder.size, _MAX_WIDTH)) / _MAX_WIDTH**0.5

    def encode(tree: Tree) -> np.ndarray:
        rows = (encoder(tree) - mean) / spread
        return (rows if projection is None else rows @ projection).astype(np.float32)

    return encode


def least_squares(square: np.ndarray, right: np.ndarray) -> np.ndarray:
    """With a slight ridge, as one-hots are collinear and some features never vary. The first feature sets its scale."""
    return np.linalg.solve(square + _RIDGE * abs(square[0, 0]) * np.eye(len(square)), right)


def _history(log: Log, events: np.ndarray, fading: float) -> np.ndarray:
    """The fading sum of the events before each step in its session, standardised."""
    from scipy.signal import lfilter  # slow to import

    sums = lfilter([0, 1], [1, -fading], events, axis=0)  # runs on from one session into the next
    sums -= sums[log.starts[log.session]] * fading ** log.elapsed[:, None]
    return _standardized(sums)


def _reading(history: np.ndarray, known: np.ndarray, target: np.ndarray, fit: Fit, half: np.ndarray) -> np.ndarray:
    """[S]: the history's part in a fit of the target to `known`, which starts with the history."""
    fits = (fit(known[rows], target[rows])[: history.shape[1]] for rows in (~half, half))
    first, second = (_standardized(history @ coefficients) for coefficients in fits)
    return np.where(half, first, second)


def _fit_earning(known: np.ndarray, reward: np.ndarray) -> np.ndarray:
    return np.linalg.solve(known.T @ known + _RIDGE * len(known) * np.eye(known.shape[1]), known.T @ reward)


def _fit_ending(known: np.ndarray, is_last: np.ndarray) -> np.ndarray:
    """Logistic regression by Newton's method. Ends are rare, so a large log is sampled to hold as many of each kind."""
    from scipy.special import expit  # slow to import

    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.permutation(np.flatnonzero(kind))[:_ENDING_ROWS] for kind in (is_last, ~is_last)])
    known, ends, coefficients = known[rows], is_last[rows], np.zeros(known.shape[1])
    prior = 0.01 * np.eye(len(coefficients))  # a time limit is foreseen perfectly, which would have no finite fit
    for _ in range(_NEWTON_STEPS):
        chance = expit(known @ coefficients)
        curvature = (known.T * (chance * (1 - chance))) @ known + prior
        coefficients += np.linalg.solve(curvature, known.T @ (ends - chance) - prior @ coefficients)
    return coefficients


def _standardized(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(0)) / np.maximum(values.std(0), 1e-6)
