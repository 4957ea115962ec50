"""The examples of the two pages on recommenders, on shorter budgets."""

import sys

import numpy as np
import pytest

import ding_ext
from tests.manual import follow
from tests.recommenders.tables import read

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ding_ext.core.errors.Notice")]


def test_simulators_of_ones_own_learn(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    envs = "env.collector_env_num=16 policy.collect.n_sample=16 env.n_evaluator_episode=64"
    shorter = {
        "-o runs/slateq": "-o runs/slateq max_env_step=512 env.n_evaluator_episode=2",
        "max_env_step=5e4": f"max_env_step=6000 policy.learn.batch_size=128 {envs}",
    }
    follow("recommenders.md", shorter)
    # Random slates earn 4.1 and 0.17, and the best ones 7.0 and 0.34.
    assert ding_ext.evaluate("runs/own", episodes=100).eval_return_mean > 6
    assert ding_ext.evaluate("runs/shop", episodes=1000).eval_return_mean > 0.25


def test_from_a_click_log_to_a_served_policy():
    shorter = {
        "200_000": "20_000",
        "-o runs/shop": "-o runs/shop policy.learn.batch_size=2048",
        "-o runs/february": "-o runs/february max_env_step=512",
        "-o runs/offline": "-o runs/offline max_env_step=1024",
        "--episodes 3000": "--episodes 30",
    }
    names = follow("logs.md", shorter)
    assert names["items"][0].tolist() == names["best"]
    assert [item[:3] for item in names["best"]] == ["tea"] * 5 and names["among"][0] == "tea-new"
    assert (read("example.csv").slate.tolist(), read("example.csv").reward.tolist()) == ([[2, 1]], [2.5])

    policy = ding_ext.load_policy("runs/offline")  # it takes the simulator's observations
    topics, responses = np.eye(20, dtype=np.float32), policy.task.observation_space["response"]
    obs = {
        "user": np.zeros((1, 20), np.float32),
        "doc": {str(index): topics[None, 2 * index] for index in range(10)},
        "response": tuple({name: np.zeros(1) for name in slot.spaces} for slot in responses),
    }
    assert len(set(policy.compute_actions(obs)[0][0])) == 3
