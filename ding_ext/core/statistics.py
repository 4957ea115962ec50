"""A confidence interval for a mean that holds for skewed returns too."""

import math
from typing import NamedTuple

import numpy as np


class Interval(NamedTuple):
    """`low` and `high` are None where there are too few values for an interval."""

    mean: float
    low: float | None = None
    high: float | None = None


class Estimate(NamedTuple):
    """From a log, which may not support one."""

    value: float | None = None
    low: float | None = None  # with `high`, a 95% interval
    high: float | None = None
    reason: str | None = None  # why there is no value


def verdict_of(low: float | None, high: float | None) -> str:
    """What the interval of a gain shows."""
    if low is not None and low > 0:
        return "better"
    return "worse" if high is not None and high < 0 else "not_shown"


def is_within(use: Interval, bound: float) -> bool | None:
    """None unless the whole interval lies on one side of the bound."""
    if use.low is None or use.high is None or use.low <= bound < use.high:
        return None
    return use.high <= bound


def worst_terms(values: np.ndarray, share: float = 0.05) -> np.ndarray:
    """A term for each value. Their mean is that of the lowest `share`, and has its error (Rockafellar and Uryasev)."""
    quantile = np.quantile(values, share, method="inverted_cdf")
    return quantile + np.minimum(values - quantile, 0) / share


def mean_interval(values: np.ndarray, level: float = 0.95, paired: bool = False) -> Interval:
    """values: [N], independent. No interval can allow for an outcome too rare to be among them.

    Say `paired` for differences. Those that happen to be all 0 or 1 are then not taken for a success rate.
    """
    from scipy import special

    values = np.asarray(values, np.float64).ravel()
    count, mean = len(values), float(values.mean())
    if count < 2:
        return Interval(mean)
    z = float(special.ndtri((1 + level) / 2))
    if not paired and np.isin(values, (0, 1)).all():
        return Interval(mean, *_wilson(mean, count, z))
    if values.min() == values.max():
        value = float(values[0])  # their mean may be off by a rounding error
        return Interval(value, value, value)
    if np.isin(values, (-1, 0, 1)).all():
        return Interval(mean, *_bonett_price(values, z))
    below, above = mean_margins(values, level).tolist()
    return Interval(mean, mean - below, mean + above)


def mean_margins(values: np.ndarray, level: float) -> np.ndarray:
    """values: [..., N]. Returns [2, ...]: how far the interval reaches below and above their mean.

    Student's interval, stretched on the side of the long tail by Hall's correction for skewness. The other side keeps
    its length, since a sample's skewness can have the wrong sign.
    """
    from scipy import special

    count = values.shape[-1]
    t = special.stdtrit(count - 1, (1 + level) / 2)
    deviation = values.std(-1, ddof=1, keepdims=True)
    standardised = (values - values.mean(-1, keepdims=True)) / np.where(deviation > 0, deviation, 1)
    skewness = np.mean(standardised**3, -1)
    a = np.array([skewness, -skewness]) / (6 * math.sqrt(count))
    # Hall's quantile is (root - 1) / 2a. In this form it needs no care at a = 0.
    root = np.cbrt(1 + 6 * a * (t - a))
    corrected = 3 * (t - a) / (root**2 + root + 1)
    return np.maximum(t, corrected) * deviation[..., 0] / math.sqrt(count)


def _wilson(rate: float, count: int, z: float) -> tuple[float, float]:
    """For a success rate (Wilson 1927)."""
    centre = (count * rate + z**2 / 2) / (count + z**2)
    half = z * math.sqrt(count * rate * (1 - rate) + z**2 / 4) / (count + z**2)
    return (centre - half if rate > 0 else 0.0), (centre + half if rate < 1 else 1.0)


def _bonett_price(differences: np.ndarray, z: float) -> tuple[float, float]:
    """For paired successes: the normal interval, with one win and one loss added (Bonett and Price 2012)."""
    padded = np.append(differences, (-1, 1))
    centre, half = float(padded.mean()), z * float(padded.std()) / math.sqrt(len(padded))
    return max(centre - half, -1.0), min(centre + half, 1.0)
