"""A confidence interval for a mean that holds for skewed returns too."""

import math
from typing import NamedTuple

import numpy as np


class Interval(NamedTuple):
    """`low` and `high` are None where there are too few values for an interval."""

    mean: float
    low: float | None = None
    high: float | None = None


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

    t = float(special.stdtrit(count - 1, (1 + level) / 2))
    deviation = float(values.std(ddof=1))
    skewness = float(np.mean(((values - mean) / deviation) ** 3))
    # Student's interval, stretched on the side of the long tail. The other side keeps its length, since a sample's
    # skewness can have the wrong sign.
    below = max(t, _hall_quantile(t, skewness, count))
    above = max(t, -_hall_quantile(-t, skewness, count))
    error = deviation / math.sqrt(count)
    return Interval(mean, mean - below * error, mean + above * error)


def _hall_quantile(quantile: float, skewness: float, count: int) -> float:
    """That quantile of the t statistic, corrected for skewness (Hall 1992)."""
    a = skewness / (6 * math.sqrt(count))
    if abs(a) < 1e-9:
        return quantile
    return (math.cbrt(1 + 6 * a * (quantile - a)) - 1) / (2 * a)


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
