"""Ordinary logs that once gave a harmful policy, or an estimate that they could not carry."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import ding_ext
from benchmarks.offline_traps import PROCESSES, coverage_of, tank, trained
from ding_ext.cli.log_wording import describe_estimate
from ding_ext.core.errors import ConfigError
from ding_ext.log_commands import estimate

pytestmark = pytest.mark.slow
SHORT = {"max_env_step": 16_384, "policy.learn.batch_size": 64}


def learn(rows, **overrides):
    result = trained(rows, Path("run"), SHORT | overrides)
    return result, ding_ext.load_policy("run")


def served(**inputs):
    ding_ext.export("run", "policy.onnx")
    return onnxruntime.InferenceSession("policy.onnx").run(None, inputs)


def test_an_expert_that_cannot_be_shown_a_better_way_is_cloned():
    process = PROCESSES["pendulum, bang-bang, noisy"]
    result, policy = learn(process.play(), max_env_step=65_536)
    assert process.value(policy, 50) > 1.1 * process.value(episodes=50)
    assert (result.verdict, result.gain) == ("not_shown", None)
    assert "A trial should vary action" in describe_estimate(result)
    policy.reach.deviations = np.array(np.inf)
    assert process.value(policy, 50) < -300


def test_noise_in_the_rewards_is_no_evidence():
    process = tank((30, 30), 20, noise=30)
    assert learn(process.play())[0].reach == 0


def test_the_last_reward_of_a_cut_episode_counts():
    result, policy = learn(PROCESSES["heating"].play().drop(columns="terminated"))
    assert PROCESSES["heating"].value(policy) == pytest.approx(3.6)
    assert result.eval_return_mean == pytest.approx(3.6, abs=0.05)
    assert "beats the log, assuming that the observations hold all" in describe_estimate(result)


def test_ends_that_no_column_explains_are_asked_about():
    rows = PROCESSES["risk"].play().drop(columns="terminated")
    with pytest.raises(ConfigError, match="from 1 to 20 steps.*data.ends=terminated"):
        learn(rows)
    result, policy = learn(rows, **{"data.ends": "terminated"})
    assert PROCESSES["risk"].value(policy) == 20
    assert result.gain_low < 20 - PROCESSES["risk"].value() < result.gain_high
    assert result.eval_return_high <= 30


def test_the_intervals_hold_the_truth_with_failures_and_cuts_at_any_length():
    process = tank((2, 60), 200, bursts=1.8)
    policy = learn(process.play())[1]
    for holds in coverage_of(process, policy, 12, 200, Path()).values():
        assert len(holds) >= 11
        assert np.mean(holds) >= 0.9


def test_a_true_spike_spoils_nothing():
    process, rows = PROCESSES["tank, cuts"], PROCESSES["tank, cuts"].play()
    rows.loc[::1000, "obs_1"] = np.linspace(3000, 8000, 9)
    result, policy = learn(rows)
    assert process.value(policy) > 82  # the operators earn 65, and the best policy 87.3
    assert result.eval_return_low < process.value(policy) < result.eval_return_high


def test_what_the_operators_knew_is_not_credited_to_their_actions():
    rng, rows = np.random.default_rng(0), PROCESSES["tank, cuts"].play()
    demand = rng.normal(size=len(rows))
    rows = rows.assign(noise=rng.random(len(rows)), demand=demand, action=demand + rng.normal(0, 0.5, len(rows)))
    result, policy = learn(rows.assign(reward=3 * demand - rows.action))
    assert (result.gain, result.verdict) == (None, "not_shown")
    assert "column demand explains" in result.reason
    assert abs(policy.act([0, 0])) < 0.3


def bandit(values, count=2_000):
    """The first value is best where the observation is below a half, and else the last."""
    rng = np.random.default_rng(0)
    obs, index = rng.random(count), rng.integers(len(values), size=count)
    rows = {"episode": np.arange(count) // 5, "step": np.arange(count) % 5, "obs": obs}
    return pd.DataFrame(rows | {"action": np.array(values)[index], "reward": index == (obs > 0.5) * (len(values) - 1)})


@pytest.mark.parametrize("values", [[101, 205, 330], [0, 0.25]])
def test_few_values_are_the_only_actions(values):
    policy, obs = learn(bandit(values))[1], np.linspace(0, 1, 50, dtype=np.float32)[:, None]
    actions = np.ravel([policy.act(each) for each in obs])
    assert set(actions) <= set(values)
    assert (actions[5], actions[-5]) == (values[0], values[-1])
    assert np.ravel(served(obs=obs)).tolist() == actions.tolist()


def test_texts_are_served_as_texts():
    rows = bandit(["eco", "idle", "turbo"]).rename(columns={"obs": "obs_x", "action": "action_mode"})
    rows = rows.assign(obs_door=np.where(rows.obs_x > 0.5, "open", "shut"), obs_x=rows.step)
    policy = learn(rows)[1]
    assert (policy.act([1, "shut"]), policy.act({"obs_door": "open", "obs_x": 1})) == ("eco", "turbo")
    assert served(obs_x=np.float32([1, 1]), obs_door=np.array(["shut", "open"]))[0].tolist() == ["eco", "turbo"]
    with pytest.raises(ValueError, match="obs_door is 'ajar', but the log has only open, shut"):
        policy.act([1, "ajar"])


def test_a_valve_beside_a_flow_keeps_its_values_and_a_switch_its_words():
    rows = bandit([0, 100], 500).rename(columns={"action": "action_valve"})
    rows = rows.assign(action_flow=np.sin(rows.index), action_fan=np.where(rows.obs > 0.5, "on", "off"))
    valve, flow, fan = learn(rows, max_env_step=4096)[1].act([0.9])
    assert (valve in (0, 100), -1 < flow < 1, fan) == (True, True, "on")
    assert [each[0] for each in served(obs=np.float32([[0.9]]))] == [valve, pytest.approx(flow, abs=1e-5), fan]


def test_episodes_are_known_again_once_they_have_been_rounded():
    learn(rows := tank((30, 30), 50).play(), **{"data.holdout": 0, "max_env_step": 1024})
    for decimals in 4, 2:
        rows.round(decimals).to_csv("copy.csv", index=False)
        assert "learned from this log" in estimate("run", "copy.csv", {})["gain"].reason
