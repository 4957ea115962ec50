import numpy as np
import pytest
from scipy import stats

from ding_ext.studies.curves import make_curve
from ding_ext.studies.reading import RETURN, Run
from ding_ext.studies.statistics import chance_to_beat, iqm_interval
from ding_ext.studies.variants import Variant

REPEATS = 200
SCORES = {
    "normal": lambda rng, size: rng.normal(100, 20, size),
    "lognormal": lambda rng, size: rng.lognormal(0, 1, size),
    "exponential cost": lambda rng, size: -rng.exponential(1, size),
    "one in five collapses": lambda rng, size: rng.normal(100, 5, size) - 90 * (rng.random(size) < 0.2),
}


def draws(name, seeds, stream=0):
    """[REPEATS, seeds] scores, and the interquartile mean of their distribution."""
    rng = np.random.default_rng(stream)
    return SCORES[name](rng, (REPEATS, seeds)), stats.trim_mean(SCORES[name](rng, 100_000), 0.25)


def coverage(intervals, truth):
    return np.mean([low <= truth <= high for *_, low, high in intervals])


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("name", SCORES)
def test_a_scores_interval_holds_the_truth(name, seeds):
    scores, truth = draws(name, seeds)
    assert coverage(map(iqm_interval, scores), truth) >= 0.9


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("names", [("lognormal", "lognormal"), ("one in five collapses", "exponential cost")])
def test_the_interval_over_problems_holds_the_truth(names, seeds):
    groups, truths = zip(*(draws(name, seeds, stream) for stream, name in enumerate(names)), strict=True)
    assert coverage(map(iqm_interval, *groups), np.mean(truths)) >= 0.9


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_a_curves_band_holds_the_truth(seeds):
    scores, truth = draws("lognormal", seeds)
    bands = []
    for ends in scores:
        curves = [[{"env_steps": 0, RETURN: 0}, {"env_steps": 149, RETURN: end}] for end in ends]
        runs = [Run(str(seed), {"seed": seed}, {}, rows) for seed, rows in enumerate(curves)]
        low, high = make_curve(Variant("", "", "", "", False, runs), "env_steps", RETURN).band
        bands.append((low[100], high[100]))
    assert coverage(bands, truth * 100 / 149) >= 0.9


def test_intervals_by_hand():
    assert iqm_interval([100, 6, 4, 0]).mean == 5
    assert iqm_interval([3]) == (3, None, None)
    # The standard error is 1 / sqrt(3), and t with 2 degrees of freedom is 4.303.
    assert iqm_interval([1, 2, 3]) == pytest.approx((2, 2 - 2.484, 2 + 2.484), abs=1e-3)
    # Winsorised, these are (2, 2, 3, 4, 4), with the squares 4. The error is sqrt(4 / (3 * 2)), and t is 4.303 again.
    assert iqm_interval([1, 2, 3, 4, 5]).high == pytest.approx(3 + 3.513, abs=1e-3)
    # Each group counts once, however many runs it has, so the margin halves.
    assert iqm_interval([1, 2, 3], [4] * 8) == pytest.approx((3, 3 - 1.242, 3 + 1.242), abs=1e-3)


def test_a_chance_to_beat_needs_three_seeds_a_side():
    assert chance_to_beat([1, 2, -np.inf], [2, 0, -np.inf]) == (2 + 2.5 + 0.5) / 9
    assert chance_to_beat([1, 2], [0] * 10) is None
    assert chance_to_beat([1] * 10, [0]) is None
