"""The benchmarks' exact values agree with their simulators, and the example's rule is a fair one."""

import numpy as np
import pytest

import ding_ext
from benchmarks.problems import PROBLEMS, BatchSimulator
from examples.shop import Shop, order_up_to


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_rule_earns_its_exact_value(name):
    problem, envs = PROBLEMS[name], BatchSimulator(name, 4000)
    rule, obs, returns, playing = problem.rules()[-1], envs.reset(seed=0)[0], np.zeros(4000), np.ones(4000, bool)
    while playing.any():
        obs, reward, ended, *_ = envs.step(rule(obs))
        returns, playing = returns + reward * playing, playing & ~ended
    assert returns.mean() == pytest.approx(problem.value(rule), abs=4 * returns.std() / 4000**0.5)


@pytest.mark.slow
def test_the_shops_rule_has_its_best_level():
    rules = [order_up_to, lambda obs: order_up_to(obs, 16), lambda obs: order_up_to(obs, 18)]
    _, lower, higher = ding_ext.compare(rules, env=Shop, episodes=256).results
    assert max(lower.difference_high, higher.difference_high) < 0


@pytest.mark.slow
def test_auto_comes_near_the_optimum_under_chance():
    overrides = {"env.kwargs": {"name": "stock"}, "max_env_step": 500_000}
    policy = ding_ext.load_policy(ding_ext.train(env=BatchSimulator, overrides=overrides).run_dir)
    assert PROBLEMS["stock"].score(lambda obs: policy.compute_actions(obs)[0]) > 0.7
