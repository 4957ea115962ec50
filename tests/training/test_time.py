"""Decisions that take different times, and a period that is held out."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import ding_ext
from ding_ext import ConfigError
from ding_ext.core.protocols import Transitions
from ding_ext.sources import resolve
from ding_ext.training.discounting import Discounting


@pytest.mark.parametrize("unit", [1, 3_600])
def test_a_step_is_discounted_by_its_duration_over_the_mean_one(unit):
    discount, done, durations = np.float32([1, 1, 0.5, 0]), np.array([0, 0, 1, 1], bool), np.float32([0, 2, 4, 2])
    step = Transitions(None, None, np.zeros(4), None, discount, done, {}, duration=unit * durations)
    # The mean is 2, so the learner's own factor of 0.9 must come to the powers 0, 1, 2 and 1.
    assert 0.9 * Discounting(0.9)(step).discount == pytest.approx([1, 0.9, 0.5 * 0.81, 0])


def test_rewards_are_charged_for_time_at_the_mean_rate():
    step = Transitions(None, None, np.float32([1, 3]), None, np.ones(2), np.zeros(2, bool), {}, duration=np.r_[0, 2])
    # Their discounts are 1 and 0.81, so a constant value of 4 / 0.19 explains the mean reward, all of it in the second.
    assert Discounting(0.9)(step).reward == pytest.approx([1, 3 - 4])


class Jobs(gymnasium.Env):
    """One pays 1 in an hour, and the other 3 in ten. The shift is cut at 200 hours."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, tells=None):
        self.tells = tells

    def reset(self, *, seed=None, options=None):
        self.now = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        pay, hours = [(1, 1), (3, 10)][action]
        self.now += hours
        info = {"duration": {"duration": hours}, "discount": {"discount": 0.99**hours}}.get(self.tells, {})
        return np.zeros(1, np.float32), pay, False, self.now >= 200, info


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tells", "learner"),
    [
        ("duration", "batched_dqn"),
        ("duration", "batched_ppo"),
        ("discount", "batched_dqn"),
        (None, "batched_dqn"),
        (None, "auto"),
    ],
)
def test_the_job_that_pays_most_an_hour_is_taken(tells, learner):
    overrides = {"env.kwargs": {"tells": tells}, "policy.type": learner, "env.n_evaluator_episode": 2}
    assert ding_ext.train(overrides=overrides | {"max_env_step": 6_000}, env=Jobs).eval_return_mean == 200


def test_only_cuts_by_a_clock_that_is_not_told_count_as_ends():
    cuts_end = [
        resolve({"env": Jobs}, {"env.kwargs.tells": tells}).settings.env.cuts_end for tells in (None, "duration")
    ]
    assert cuts_end == [True, False]
    assert not resolve({"env": "examples.shop:Shop"}).settings.env.cuts_end


class History(gymnasium.Env):
    """Guess a day's coin from its date, which says nothing in another year."""

    observation_space, action_space = spaces.Discrete(40), spaces.Discrete(2)
    played = set()

    def __init__(self, year=0, days=40):
        self.year, self.observation_space = year, spaces.Discrete(days)
        self.coins = np.random.default_rng(0).integers(2, size=40) ^ (year * np.arange(40) % 2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = self.np_random.integers(40)
        return self.day, {}

    def step(self, action):
        History.played.add(self.year)
        return self.day, float(action == self.coins[self.day]), True, False, {}


@pytest.mark.slow
def test_a_history_that_was_learned_by_heart_is_better_only_on_the_training_years():
    def note_the_years(row, policy):
        years.append(History.played.copy())
        History.played.clear()

    years = []
    overrides = {"env.test_kwargs": {"year": 1}, "max_env_step": 4_000, "env.n_evaluator_episode": 200}
    result = ding_ext.train(overrides=overrides, env=History, output_dir="r", callbacks=[note_the_years])
    assert set.union(*years[1:]) == {0}  # before the run, each env gets a look under random actions
    assert result.in_sample_gain_low > 0.3 and result.verdict == "not_shown"
    assert ding_ext.evaluate("r").eval_return_mean == pytest.approx(0.5, abs=0.15)
    with pytest.raises(ConfigError, match="other spaces"):
        ding_ext.train(overrides={"env.test_kwargs.days": 41}, env=History)
