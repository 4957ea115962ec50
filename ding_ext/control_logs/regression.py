"""Least squares on random features, which fits a log in a moment and needs no tuning."""

import numpy as np

_FEATURES, _ROWS_FOR_A_FEATURE = 256, 20
_RIDGE = 1e-5  # of a feature's mean square
_SPIKE, _MOST_SPIKES = 4.0, 0.05  # times as far from the median as any nearer value; a share of the rows


def without_spikes(rows: np.ndarray) -> np.ndarray:
    """rows: [S, numbers]. The few values that lie far beyond all others are moved in, to still be the outermost."""
    centre = np.median(rows, 0)
    distances = np.sort(abs(rows - centre), 0)[int((1 - _MOST_SPIKES) * len(rows)) :]
    is_edge = (distances[1:] > _SPIKE * distances[:-1]) & (distances[:-1] > 0)
    limit = 2 * np.where(is_edge, distances[:-1], np.inf).min(0, initial=np.inf)
    return rows.clip(centre - limit, centre + limit)


class Features:
    """A constant, the standardised inputs, and random ReLUs of a few inputs each, whose kinks pass through `rows`."""

    def __init__(self, rows: np.ndarray, rng: np.random.Generator, most: int = _FEATURES) -> None:
        rows, inputs, size = without_spikes(rows), rows.shape[1], min(most, len(rows) // _ROWS_FOR_A_FEATURE)
        self._mean, self._deviation = rows.mean(0), np.where(np.ptp(rows, axis=0) > 0, rows.std(0), np.inf)
        self._limit = 2 * abs(rows - self._mean).max(0) / self._deviation
        used = rng.random((inputs, size)) < np.maximum(rng.random(size), 2 / inputs)
        self._weights = rng.standard_normal((inputs, size)) * used / np.sqrt(np.maximum(used.sum(0), 1))
        self._biases = -(self.standardised(rows[rng.integers(len(rows), size=size)]) * self._weights.T).sum(1)

    def standardised(self, rows: np.ndarray) -> np.ndarray:
        return ((rows - self._mean) / self._deviation).clip(-self._limit, self._limit)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        rows = self.standardised(rows)
        return np.c_[np.ones(len(rows)), rows, np.maximum(rows @ self._weights + self._biases, 0)]


def solve(gram: np.ndarray, moment: np.ndarray, least_ridge: float = _RIDGE) -> np.ndarray:
    """Ridge regression from X'X and X'Y. The first feature is the constant, which is not shrunk."""
    ridge = np.r_[1e-12, np.full(len(gram) - 1, max(_RIDGE * gram[0, 0], least_ridge))]
    return np.linalg.solve(gram + np.diag(ridge), moment)


def fit(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return solve(features.T @ features, features.T @ targets)
