"""`ding-ext tune`."""

import json

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import ding_ext
from ding_ext.cli import main


class Newsvendor(gymnasium.Env):
    """Demand is uniform on [0, 100]. A unit costs 1 and sells for `price`, so the best order is 100 - 100 / price."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Box(0, 100, (1,))

    def __init__(self, price=4):
        self.price = price

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        sold = np.minimum(self.np_random.uniform(0, 100, 50), action[0]).mean()
        return np.zeros(1, np.float32), float(self.price * sold - action[0]), True, False, {}


def order(obs, level=20, mode="half"):
    return [level * {"half": 0.5, "whole": 1, "zero": 0}[mode]]


RULE, ENV = f"{__name__}:order", f"{__name__}:Newsvendor"


def tune(capsys, rule, *words):
    assert main(["tune", rule, "--env", ENV, "--json", "max_env_step=1200", "env.evaluator_env_num=4", *words]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.slow
def test_it_finds_whole_numbers_and_words_and_its_name_plays_the_tuned_rule(capsys):
    found = tune(capsys, RULE, "--space", "level=0..100", "--space", "mode=half,whole,zero")
    assert found["kwargs"] == {"level": pytest.approx(75, abs=3), "mode": "whole"}
    assert type(found["kwargs"]["level"]) is int
    # An order of q earns 3q - q² / 50: 112.5 at 75, and 28 at 10.
    assert found["gain_low"] - 1 < 84.5 < found["gain_high"] + 1 and found["verdict"] == "better"
    compared = ding_ext.compare([RULE, found["rule"]], env=ENV, episodes=50).results[1]
    assert compared.difference == pytest.approx(84.5, abs=8)


@pytest.mark.slow
def test_the_verdict_is_on_the_held_out_env_and_nothing_is_picked_there(capsys):
    found = tune(capsys, f"{RULE}(mode='whole')", "--space", "level=0.0..100", "env.test_kwargs.price=1.25")
    assert found["kwargs"]["level"] == pytest.approx(75, abs=3)
    assert found["in_sample_gain_low"] > 0 and found["verdict"] == "worse"


def test_an_unknown_parameter_is_refused(capsys):
    assert main(["tune", RULE, "--env", ENV, "--space", "levle=0..9"]) == 2
    assert "Did you mean level?" in capsys.readouterr().err
