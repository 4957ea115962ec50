"""A run's numbers are what they say, and its budget holds."""

import time

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import ding_ext
from ding_ext import RunError
from ding_ext.envs.factory import EnvFactory, env_class
from ding_ext.evaluation.allowance import Allowance
from ding_ext.evaluation.comparison import contrast
from ding_ext.evaluation.evaluator import EpisodeEvaluator
from ding_ext.policies import RandomPolicy
from ding_ext.settings.run import EnvSection

RANDOM = {"policy.type": "random", "max_env_step": 16, "env.collector_env_num": 2}


class Paying(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, pay, length=1):
        self.pay, self.length, self.episodes = pay, length, -1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.episodes = 0, self.episodes + 1
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.zeros(1, np.float32), self.pay(self), self.steps == self.length, False, {}


def late_bill():
    return Paying(lambda env: 0.01 - 300 * (env.steps == 3000), 3000)


@pytest.mark.slow
def test_an_episode_is_played_to_its_end():
    result = ding_ext.train(env=late_bill, overrides=RANDOM | {"env.n_evaluator_episode": 1})
    assert (result.eval_return_mean, result.eval_episode_length) == (pytest.approx(-270), 3000)


def test_an_episode_that_does_not_end_gives_a_reward_for_a_step_and_no_return():
    result = ding_ext.train(env=late_bill, overrides=RANDOM | {"env.n_evaluator_episode": 2, "env.max_eval_steps": 50})
    assert (result.eval_return_mean, result.eval_reward_per_step) == (None, pytest.approx(0.01))


@pytest.mark.parametrize(("mean", "status"), [(0, "finished"), (2, "solved")])
def test_only_a_true_mean_above_the_threshold_solves_a_noisy_env(mean, status):
    overrides = {"max_env_step": 80, "eval_every": 4, "env.n_evaluator_episode": 5, "env.stop_value": 0.3}
    for seed in range(3):
        config = {"policy": {"type": "random"}, "eval_share": None, "seed": seed}
        result = ding_ext.train(config, RANDOM | overrides, env=lambda: Paying(lambda env: env.np_random.normal(mean)))
        assert result.status == status


def test_an_env_that_works_through_its_days_is_evaluated_on_all_of_them():
    overrides = RANDOM | {"env.n_evaluator_episode": 20}
    result = ding_ext.train(env=lambda: Paying(lambda env: env.episodes % 10), overrides=overrides)
    assert result.eval_return_mean == 4.5
    assert result.eval_return_low < 4 < 5 < result.eval_return_high


@pytest.mark.slow
def test_a_slow_env_is_learned_from_within_its_budget(monkeypatch):
    now = [0.0]  # only the env's steps take time

    def pay(env):
        now[0] += 0.05
        return 1.0

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    result = ding_ext.train(env=lambda: Paying(pay, 10), overrides={"max_seconds": 60})
    assert result.updates > 0
    assert result.eval_return_mean == 10
    assert 0.8 * 60 < now[0] < 1.2 * 60


def test_a_run_without_an_update_fails_with_the_cause():
    with pytest.raises(RunError, match="Nothing was learned.*Raise max_env_step"):
        ding_ext.train("cartpole_dqn", {"max_env_step": 8, "env.n_evaluator_episode": 1})


def test_the_beginnings_of_episodes_give_no_verdict():
    def make_envs():
        env = {"env_id": "tests.evaluation.test_evaluation:late_bill"}
        envs = EnvFactory(env_class("gymnasium"), env)
        return envs.batch(envs.task(4)._replace(time_limit=3000))

    policy = RandomPolicy.of(make_envs().task, 0)
    judge = EpisodeEvaluator(make_envs, EnvSection(type=""), baseline=policy)
    result = judge.conclude(policy, 0, Allowance(deadline=0))
    assert (result["gain"], result["gain_per_step"], result["verdict"]) == (None, None, "not_shown")


@pytest.mark.parametrize(("steps", "verdict"), [(30, "not_shown"), (3_000, "better")])
def test_the_start_of_an_episode_that_a_deadline_cut_gives_no_verdict(steps, verdict):
    cut = {"cut": np.ones(20, bool), "late": np.ones(20, bool), "episode_length": np.full(20, steps)}
    ours, theirs = (cut | {"return": np.linspace(low, 2 * low, 20)} for low in (9, 1))
    assert contrast(ours, theirs, lambda _: {}, "gain")["verdict"] == verdict
