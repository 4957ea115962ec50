"""A claim needs evidence: rare losses, limits, the bad days and each item."""

import random

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import ding_ext
from ding_ext.cli.wording import describe_candidate, describe_gain, describe_limits
from ding_ext.core.statistics import Interval
from ding_ext.evaluation import comparison, evaluator, plots
from ding_ext.evaluation.episodes import DREW
from ding_ext.evaluation.summary import summarise

RANDOM = {"policy.type": "random", "max_env_step": 16, "env.collector_env_num": 2}
SPACES = spaces.Box(0, 1, (1,)), spaces.Discrete(2)


class OneStep(gymnasium.Env):
    observation_space, action_space = SPACES

    def __init__(self, outcome):
        self.outcome = outcome

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward, info = self.outcome(self.np_random, action)
        return np.zeros(1, np.float32), reward, True, False, info


def insure(obs):
    return 0


def gamble(obs):
    return 1


def insurance(draw, loss=2000, chance=0.001):
    """Insuring costs 1, and gambling 2 on average."""
    return lambda: OneStep(lambda rng, action: (-loss * (draw(rng) < chance) if action else -1, {}))


def modelled(draw):
    def model(agent, rng):
        storm = draw(rng) < 1e-6
        agent.reward(-2e6 * storm if agent.decide([0]) else -1)

    return lambda: ding_ext.SimulationEnv(model, *SPACES)


def vectorised(make):
    return lambda num_envs: gymnasium.vector.SyncVectorEnv([make] * num_envs)


DRAWS = {
    "its own generator": lambda rng: rng.random(),
    "NumPy's": lambda _: np.random.random(),
    "Python's": lambda _: random.random(),
    "none": lambda _: 1,
}


@pytest.mark.parametrize("form", [insurance, lambda draw: vectorised(insurance(draw)), modelled])
@pytest.mark.parametrize("draw", list(DRAWS))
def test_returns_that_never_vary_show_a_win_only_in_an_env_without_chance(form, draw):
    result = ding_ext.compare([insure, gamble], env=form(DRAWS[draw]), episodes=4).results[1]
    expected = (1, 1, "better") if draw == "none" else (1, None, "not_shown")
    assert (result.difference, result.difference_low, result.verdict) == expected


@pytest.mark.slow
def test_a_comparison_goes_on_until_it_meets_a_rare_loss():
    found = ding_ext.compare([insure, gamble], env=insurance(DRAWS["its own generator"]))
    result = found.results[1]
    assert found.episodes > 5000
    assert result.difference_low < -1 < result.difference_high
    assert result.verdict != "better"


def uses(draw):
    return lambda: OneStep(lambda rng, _: (0, {"fuel": draw(rng)}))


def episodes_of(returns, **others):
    return {"return": returns, "cut": np.zeros(len(returns), bool), DREW: np.ones(len(returns), bool)} | {
        "episode_length": np.ones(len(returns)),
        **others,
    }


def test_a_limit_is_met_or_missed_only_by_its_whole_interval():
    def met(mean, count):
        samples = np.random.default_rng(0).normal(mean, 8, (100, count))
        return [summarise(episodes_of(x, fuel=x), ["fuel"], {"fuel": 10})["limits_met"] for x in samples]

    assert met(11, 32).count(True) <= 1
    assert met(11, 32).count(None) > 80
    assert (set(met(11, 2000)), set(met(9, 2000))) == ({False}, {True})


def test_a_final_evaluation_grows_to_decide_a_limit():
    overrides = RANDOM | {"max_env_step": 4000, "env.collector_env_num": 32, "env.limits.fuel": 10}
    result = ding_ext.train(env=uses(lambda rng: rng.normal(11, 4)), overrides=overrides)
    assert (result.limits_met, result.verdict) == (False, "not_shown")
    assert result.episodes > 100


def test_a_cost_that_was_always_0_keeps_any_limit():
    result = ding_ext.train(env=uses(lambda _: 0), overrides=RANDOM | {"env.limits.fuel": 0.001})
    assert result.limits_met is True
    assert describe_limits(result) == [f"fuel was always 0 in {result.episodes} episodes, within its limit of 0.001."]


@pytest.mark.parametrize(
    ("gain", "ours", "theirs", "verdict"),
    [
        (2, True, False, "better"),
        (2, None, True, "not_shown"),
        (2, False, False, "not_shown"),
        (2, False, True, "worse"),
        (-2, None, True, "worse"),
        (-2, True, False, "not_shown"),
        (0, True, True, "not_shown"),
    ],
)
def test_limits_come_before_the_gain(gain, ours, theirs, verdict):
    assert comparison.verdict(Interval(gain, gain - 1, gain + 1), ours, theirs) == verdict


def test_a_better_mean_with_worse_bad_days_says_so():
    # Gambling earns 3.5 more on average, and loses 100 in the worst tenth of the episodes.
    luck = np.arange(1000) % 10 == 0
    steady, risky = episodes_of(np.zeros(1000)), episodes_of(np.where(luck, -100, 15.0))
    first, second = comparison.results(["steady", "risky"], [steady, risky], summarise)
    assert (first["worst"], second["worst"], second["verdict"]) == (0, -100, "better")
    assert "bad days are WORSE" in describe_candidate(second, False)[-1]
    result = summarise(risky) | comparison.gain_over(steady, risky, summarise) | {"baseline": "steady"}
    result |= {"in_sample_gain": 9, "in_sample_gain_low": 8, "in_sample_gain_high": 10}
    assert (result["eval_worst"], result["baseline_worst"]) == (-100, 0)
    for words in "bad days are WORSE", "On the training env: 9.0 (8.0 to 10.0)", "rarer than 1 in 330 episodes":
        assert words in describe_gain(result)


def shelves(rng, action):
    """Action 1 gains 1 on the first item, loses 0.5 on the second, and is only noise on the others."""
    parts = rng.normal(0, 0.3, (2, 200))[action] + action * np.r_[1, -0.5, np.zeros(198)]
    return parts.sum(), {"item_rewards": parts}


def test_the_items_that_gain_and_lose_are_found_among_hundreds(monkeypatch, tmp_path):
    monkeypatch.setattr(evaluator, "_MOST_ITEM_RETURNS", 64 * 200)
    result = ding_ext.compare([insure, gamble], env=lambda: OneStep(shelves), episodes=128, plot="a.png").results[1]
    items = result.item_gains
    assert (items.better, items.worse, items.episodes, len(items.gain)) == ([0], [1], 64, 200)
    assert "1 are shown to gain and 1 to lose. Item 0 gains most" in describe_candidate(result, False)[-1]
    plots.draw_items(items, tmp_path / "items.png")
    assert (tmp_path / "items.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("count", [32, 300])
def test_the_intervals_of_all_items_hold_at_once(count):
    samples = np.random.default_rng(0).exponential(size=(100, 2, count, 100))
    found = [comparison.item_gains(*pair) for pair in samples]
    assert np.mean([not each["better"] and not each["worse"] for each in found]) >= 0.9
