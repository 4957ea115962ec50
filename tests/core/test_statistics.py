import math

import numpy as np
import pytest

from ding_ext.core.statistics import mean_interval, worst_terms
from ding_ext.evaluation.summary import FEWEST_FOR_WORST

REPEATS = 400

# Each is a way to draw returns, and their true mean.
RETURNS = {
    "normal": (lambda rng, size: rng.normal(3, 2, size), 3),
    "lognormal": (lambda rng, size: rng.lognormal(0, 1, size), math.exp(0.5)),
    "exponential cost": (lambda rng, size: -rng.exponential(1, size), -1),
    "large loss": (lambda rng, size: rng.normal(1, 1, size) - 100 * (rng.random(size) < 0.15), 1 - 15),
    "even chance": (lambda rng, size: rng.random(size) < 0.5, 0.5),
    "near-certain success": (lambda rng, size: rng.random(size) < 0.95, 0.95),
}


def coverage(samples, truth, **options):
    intervals = [mean_interval(sample, **options) for sample in samples]
    return np.mean([low <= truth <= high for _, low, high in intervals])


@pytest.mark.parametrize("count", [20, 100, 1000])
@pytest.mark.parametrize("name", RETURNS)
def test_the_interval_holds_the_true_mean(name, count):
    draw, truth = RETURNS[name]
    assert coverage(draw(np.random.default_rng(0), (REPEATS, count)), truth) >= 0.9


@pytest.mark.parametrize("count", [20, 100, 1000])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("lognormal", "normal"),
        ("lognormal", "exponential cost"),
        ("large loss", "lognormal"),
        ("near-certain success", "even chance"),
        ("near-certain success", "near-certain success"),
    ],
)
def test_the_interval_holds_the_true_difference(first, second, count):
    rng, size = np.random.default_rng(1), (REPEATS, count)
    (draw_first, mean_first), (draw_second, mean_second) = RETURNS[first], RETURNS[second]
    differences = draw_first(rng, size).astype(float) - draw_second(rng, size)
    assert coverage(differences, mean_first - mean_second, paired=True) >= 0.9


def test_symmetric_values_get_students_interval():
    # The standard error is sqrt(2.5 / 5), and t with 4 degrees of freedom is 2.776 at 95% and 2.132 at 90%.
    assert mean_interval(np.arange(1, 6)) == pytest.approx((3, 3 - 1.963, 3 + 1.963), abs=1e-3)
    assert mean_interval(np.arange(1, 6), level=0.9).high == pytest.approx(3 + 1.507, abs=1e-3)


def test_normal_returns_cost_little_more_than_students_width():
    samples = np.random.default_rng(2).normal(size=(REPEATS, 20))
    widths = [high - low for _, low, high in map(mean_interval, samples)]
    students = 2 * 2.093 * samples.std(axis=1, ddof=1) / math.sqrt(20)
    assert np.mean(widths / students) < 1.08


def test_few_or_equal_values():
    assert mean_interval(np.array([2.0])) == (2, None, None)
    assert mean_interval(np.full(7, 0.1)) == (0.1, 0.1, 0.1)
    # Wilson's lower end for n successes in n is n / (n + 1.96 ** 2).
    assert mean_interval(np.ones(20)) == pytest.approx((1, 20 / 23.8415, 1), abs=1e-4)


def test_one_win_among_ties_is_no_evidence_of_a_gain():
    one_win = np.append(np.zeros(19), 1)
    assert mean_interval(one_win, paired=True).low < 0 < mean_interval(one_win).low
    assert mean_interval(np.zeros(20), paired=True) == (0, 0, 0)


def test_the_terms_of_the_worst_share_have_its_mean():
    # 5% of 50 values are two and a half: 0, 1 and half of 2.
    assert worst_terms(np.arange(50.0)).mean() == pytest.approx((0 + 1 + 2 / 2) / 2.5)


@pytest.mark.parametrize("count", [FEWEST_FOR_WORST, 1000])
@pytest.mark.parametrize("name", ["normal", "lognormal", "exponential cost", "large loss", "lognormal cost"])
def test_the_interval_holds_the_true_mean_of_the_worst_share(name, count):
    draw = RETURNS[name][0] if name in RETURNS else lambda rng, size: -rng.lognormal(0, 1, size)
    rng = np.random.default_rng(3)
    truth = np.sort(draw(rng, 1_000_000))[:50_000].mean()
    assert coverage(map(worst_terms, draw(rng, (REPEATS, count))), truth, paired=True) >= 0.9
