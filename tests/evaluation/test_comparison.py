"""Rules, runs and `random` on the same random numbers."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import ding_ext
from ding_ext.cli import main
from ding_ext.evaluation.comparison import percent_gain

HERE = "tests.evaluation.test_comparison"


class Bill(gymnasium.Env):
    """Four bills of 10 and much luck. Action 1 takes 1 off each."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        bill = 10 + self.np_random.normal() - action
        return np.zeros(1, np.float32), -bill, self.steps == 4, False, {"bill": bill, "haggled": action}


def pay(obs):
    return 0


def haggle(obs):
    return 1


def test_pairing_takes_the_luck_out_of_a_difference():
    found = ding_ext.compare([pay, haggle, "random"], {"env.track": ["bill"]}, env=Bill, episodes=64)
    first, second, third = found.results
    assert found.episodes == len(first.returns) == 64
    assert first.low < -40 < first.high
    assert first.high - first.low > 0.5
    assert [second.difference_low, second.difference_high] == pytest.approx([4, 4], abs=1e-4)
    assert third.difference_low < 2 < third.difference_high
    assert second.eval_bill == pytest.approx(-second.mean)


def test_the_command_prints_json_and_draws(capsys):
    assert main(["compare", f"{HERE}:pay", f"{HERE}:haggle", "--env", f"{HERE}:Bill", "--episodes", "8", "--json"]) == 0
    results = json.loads(capsys.readouterr().out)["results"]
    assert [(each["name"], round(each["difference"], 3)) for each in results] == [
        (f"{HERE}:pay", 0),
        (f"{HERE}:haggle", 4),
    ]
    assert Path("compare.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("more", "verdict"),
    [
        ([f"baseline={HERE}:pay"], "It beats the baseline, {HERE}:pay: it saves "),
        ([f"baseline={HERE}:haggle", "policy.type=random"], "It earns LESS than the baseline"),
        (["policy.type=random"], "It was NOT shown to beat the baseline, random"),
    ],
)
def test_a_run_ends_by_saying_whether_it_beats_its_baseline(capsys, more, verdict):
    assert main(["train", "--env", f"{HERE}:Bill", "max_env_step=1500", "-o", "r", *more]) == 0
    assert verdict.format(HERE=HERE) in capsys.readouterr().out
    result = json.loads(Path("r/result.json").read_text())
    assert result["gain"] == pytest.approx(result["eval_return_mean"] - result["baseline_return_mean"])


def test_a_key_that_no_step_gives_is_refused_at_the_start():
    for key, value in ("env.track", ["bil"]), ("env.limits.bil", 3):
        with pytest.raises(ding_ext.ConfigError, match="names bil, but no step's `info`"):
            ding_ext.train(env=Bill, overrides={key: value}, output_dir="r")
    assert not Path("r").exists()


def test_a_limit_that_cannot_be_kept_is_no_success(capsys):
    words = ["env.limits.bill=20", "max_env_step=600", "env.stop_value=-100"]
    assert main(["train", "--env", f"{HERE}:Bill", "-o", "r", *words]) == 3
    assert "No policy of this run was shown to keep the limits" in capsys.readouterr().out
    result = json.loads(Path("r/result.json").read_text())
    assert (result["status"], result["limits_met"]) == ("finished", False)
    assert result["limits"]["bill"]["low"] > result["limits"]["bill"]["bound"] == 20


class Throttle(Bill):
    """Each step earns the root of its effort, so that an even effort uses a limit best."""

    action_space = spaces.Box(0, 1, (1,))

    def step(self, action):
        self.steps += 1
        return np.zeros(1, np.float32), float(action[0]) ** 0.5, self.steps == 4, False, {"fuel": action[0]}


@pytest.mark.slow
def test_a_limit_on_a_continuous_action_is_kept_and_used():
    result = ding_ext.train(env=Throttle, overrides={"env.limits.fuel": 1, "max_env_step": 20_000})
    assert result.limits_met
    assert 0.75 < result.limits.fuel.use <= 1


@pytest.mark.parametrize("count", [30, 300])
def test_the_interval_of_a_percentage_holds_the_truth_with_skewed_returns(count):
    rng, held = np.random.default_rng(0), []
    for _ in range(400):
        theirs = -rng.lognormal(0, 0.5, count)
        if interval := percent_gain(theirs * rng.gamma(20, 0.9 / 20, count), theirs):
            held.append(interval.low <= 10 <= interval.high)
    assert len(held) > 350
    assert np.mean(held) >= 0.9
