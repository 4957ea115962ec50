import json
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch

import ding_ext
from ding_ext.cli import main
from ding_ext.core.errors import ConfigError
from ding_ext.log_commands import collect, estimate
from ding_ext.policies.iql import ValueUnits, expectile_loss
from tests.toys import same_weights, weights

BRIEF = {"max_env_step": 1024, "policy.learn.batch_size": 32}


class Lever(gymnasium.Env):
    """The best action is the sign of the observation. It pays a step later, so only values can tell."""

    observation_space = gymnasium.spaces.Box(-9, 9, (2,))

    def __init__(self, discrete=False):
        self.action_space = gymnasium.spaces.Discrete(7, start=-3) if discrete else gymnasium.spaces.Box(-3, 3, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.obs = 0, np.float32([self.np_random.choice([-1, 1]), 0])
        return self.obs, {}

    def step(self, action):
        reward, error = -float(self.obs[1]), abs(np.ravel(action)[0] - self.obs[0])
        self.steps, self.obs = self.steps + 1, np.float32([self.np_random.choice([-1, 1]), error])
        return self.obs, reward, False, self.steps == 10, {}


def stepped():
    return Lever(discrete=True)


def lever_log(env, rule, episodes=200, path="log.csv", seed=0):
    collect(rule, path, {"seed": seed}, env=env, episodes=episodes, overwrite=True)
    return path


def dithering(env):
    return (lambda obs: np.random.normal(0, 0.7, 1)) if env is Lever else (lambda obs: np.random.choice([-1, 0, 0, 1]))


def actions(run):
    policy = ding_ext.load_policy(run)
    return [float(np.ravel(policy.act([sign, 0.5]))[0]) for sign in (-1, 1)]


def test_the_expectile_weighs_a_higher_target_more():
    # Half the squared errors are 2 and 2.
    assert expectile_loss(torch.zeros(2), torch.tensor([2.0, -2.0]), 0.75).tolist() == [1.5, 0.5]


def test_value_units_are_the_moments_of_a_return():
    units = ValueUnits()
    units.calibrate(np.array([1.0, 3.0]), np.array([0.6, 0.6]))
    # 2 / (1 - 0.6), and 1 / sqrt(1 - 0.6^2).
    assert (units.mean, units.deviation) == pytest.approx((5, 1.25))


@pytest.mark.slow
@pytest.mark.parametrize("env", [Lever, stepped])
def test_it_improves_on_the_log_says_so_and_serves_without_it(env, capsys):
    assert main(["train", "--data", lever_log(env, dithering(env)), "-o", "run", "max_env_step=1.5e5"]) == 0
    result, printed = json.loads(Path("run/result.json").read_text()), "".join(capsys.readouterr())
    assert "obs = obs_0, obs_1; action = action" in printed
    assert "from 40 held-out episodes" in printed
    assert actions("run") == pytest.approx([-1, 1], abs=0.2)
    assert 0 < result["gain_low"] < result["gain"] < result["gain_high"] < 13

    later = estimate("run", lever_log(env, dithering(env), path="later.parquet", seed=1), {})
    assert later["return"].value == pytest.approx(0, abs=2)
    assert ding_ext.evaluate("run").episodes == 40

    Path("log.csv").unlink()
    assert ding_ext.compare(["random", "run"], env=env, episodes=32).results[1].mean > -2
    ding_ext.export("run", "policy.onnx")
    (served,) = onnxruntime.InferenceSession("policy.onnx").run(None, {"obs": np.float32([[-1, 0.5], [1, 0.5]])})
    assert np.ravel(served) == pytest.approx(actions("run"), abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("env", [Lever, stepped])
def test_it_stays_with_a_log_that_tried_nothing_else(env):
    result = ding_ext.train({"data": lever_log(env, lambda obs: -obs[0])}, {"max_env_step": 5e4}, "run")
    assert actions("run") == [1, -1]
    assert (result.gain, result.eval_return_mean) == (None, None)
    assert "same action in the same state" in result.reason


@pytest.mark.slow
@pytest.mark.parametrize("env", [Lever, stepped])
def test_a_log_without_rewards_is_cloned_and_goes_on_online_from_there(env):
    pd.read_csv(lever_log(env, lambda obs: 2 * obs[0])).drop(columns="reward").to_csv("bare.csv", index=False)
    assert ding_ext.train({"data": "bare.csv"}, {"max_env_step": 3e4}, "clone").reason == "The log has no rewards."
    assert actions("clone") == pytest.approx([-2, 2])
    returns = []
    overrides = {"init_from": "clone", "max_env_step": 12_000, "eval_every": 512}
    ding_ext.train(None, overrides, env=env, callbacks=lambda row, _: returns.append(row["eval_return_mean"]))
    assert min(returns) > -10.5  # the clone earns -9
    assert returns[-1] > -5


@pytest.mark.parametrize("learner", ["iql", "cloning", "batched_sac"])
def test_two_halves_give_the_weights_of_the_whole(learner):
    config = {"data": lever_log(Lever, dithering(Lever), 10), "policy": {"type": learner}}
    ding_ext.train(config, BRIEF, "whole")
    ding_ext.train(config, BRIEF | {"max_env_step": 512}, "halves")
    assert not same_weights(weights("whole"), weights("halves"))
    ding_ext.train(None, {"max_env_step": 1024}, "halves", resume=True)
    assert same_weights(weights("whole"), weights("halves"))
    lever_log(Lever, dithering(Lever), 10, seed=1)
    with pytest.raises(ConfigError, match="The log has changed"):
        ding_ext.train(None, {"max_env_step": 2048}, "halves", resume=True)


@pytest.mark.slow
def test_a_policy_is_not_valued_on_episodes_that_it_learned_from_under_other_ids():
    ding_ext.train({"data": lever_log(Lever, dithering(Lever), 30)}, BRIEF | {"data.holdout": 0}, "run")
    pd.read_csv("log.csv").assign(episode=lambda rows: 99 - rows.episode)[::-1].to_parquet("copy.parquet")
    brief = {"max_env_step": 256, "env.n_evaluator_episode": 2}
    ding_ext.train(None, brief | {"init_from": "run"}, "refined", env=Lever)
    ding_ext.train(None, brief | {"demonstrations": "log.csv"}, "shown", env=Lever)
    for run in "run", "refined", "shown":
        assert "learned from this log" in estimate(run, "copy.parquet", {})["gain"].reason


def made_up(path, choices, columns=("obs_heat", "obs_load"), seed=0):
    """The reward is the action."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"episode": np.arange(600) // 5, "step": np.arange(600) % 5, "obs_heat": rng.random(600)})
    rows = rows.assign(obs_load=100 + rng.random(600), action=(action := rng.choice(choices, 600)), reward=action)
    rows[["episode", "step", *columns, "action", "reward"]].to_csv(path, index=False)
    return path


def test_a_later_log_is_matched_by_its_names():
    first = ding_ext.train({"data": made_up("a.csv", [0.0, 0.5, 1.0])}, BRIEF, "run")
    swapped = made_up("b.csv", [0.0, 0.5, 1.0], ("obs_load", "obs_heat"))
    assert ding_ext.evaluate("run", {"data.path": swapped}).eval_action_distance == first.eval_action_distance


def test_discrete_actions_keep_their_meaning_in_a_log_that_shows_others():
    ding_ext.train({"data": made_up("a.csv", [0, 1, 2])}, BRIEF, "first")
    ding_ext.train(
        {"data": made_up("b.csv", [1, 2, 3])},
        BRIEF | {"init_from": "first", "policy.learn.learning_rate": 1e-9},
        "next",
    )
    first, later = (ding_ext.load_policy(run) for run in ("first", "next"))
    assert later.task.action_space.n == 4
    assert [later.act([x, 100]) for x in (0, 0.5, 1)] == [first.act([x, 100]) for x in (0, 0.5, 1)]


@pytest.mark.slow
def test_a_log_with_wider_actions_keeps_their_rewards_apart(monkeypatch):
    monkeypatch.setattr("ding_ext.control_logs.evaluation._DRAWS_FOR_A_MODEL", 20_000)
    ding_ext.train({"data": made_up("a.csv", np.linspace(0, 1, 99))}, BRIEF | {"policy.type": "cloning"}, "run")
    found = estimate("run", made_up("b.csv", np.linspace(0, 3, 99), seed=1), {})["return"]
    obs = np.random.default_rng(0).random((200, 2)) + np.array([0, 100])
    assert found.value == pytest.approx(5 * ding_ext.load_policy("run").compute_actions(obs)[0].mean(), abs=0.3)


@pytest.mark.parametrize("keys", [{"policy.type": "batched_sac"}, {"env.rescale_actions": True}])
def test_weights_are_not_read_in_other_units(keys):
    ding_ext.train(
        {"data": lever_log(Lever, dithering(Lever), 5)}, BRIEF | {"policy.type": keys.pop("policy.type", "iql")}, "run"
    )
    with pytest.raises(ConfigError, match="rescale_actions|give actions in"):
        ding_ext.evaluate("run", {"env": Lever} | keys)
    with pytest.raises(ConfigError, match="rescale_actions|give actions in"):
        ding_ext.compare(["random", "run"], keys, env=Lever)


@pytest.mark.slow
def test_a_sweep_takes_a_log(in_process):
    command = f"sweep --data {made_up('a.csv', [0, 1])} -o study --seeds 0-1 --workers 1 max_env_step=4096"
    assert main(command.split()) == 0
    assert "estimated from a log" in Path("study/report.html").read_text()


def test_a_simulator_beside_the_log_only_evaluates():
    result = ding_ext.train({"data": lever_log(stepped, dithering(stepped), 10)}, BRIEF, env=stepped)
    assert "estimated" not in result
    assert result.eval_return_low <= result.eval_return_mean <= 0
    assert set(actions(result.run_dir)) <= {-1, 0, 1}


def test_a_valve_keeps_its_two_values_on_a_simulator():
    ding_ext.train({"data": lever_log(Lever, lambda obs: 2.5 * (obs[:1] > 0), 5)}, BRIEF, "first")
    ding_ext.train(None, {"init_from": "first", "max_env_step": 256, "env.n_evaluator_episode": 2}, "next", env=Lever)
    assert set(actions("next")) <= {0, 2.5}


def test_whole_numbers_stay_whole_beside_others():
    rows = {"episode": 0, "step": range(40), "obs": np.linspace(0, 1, 40), "action_on": [0, 1] * 20}
    pd.DataFrame(rows | {"action_flow": np.linspace(0.5, 3, 40)}).to_csv("log.csv", index=False)
    on, flow = ding_ext.load_policy(ding_ext.train({"data": "log.csv"}, BRIEF).run_dir).act([0.5])
    assert on in (0, 1)
    assert 0.5 < flow < 3
    assert flow != round(flow)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"policy.type": "batched_ppo"}, "cannot learn from a log"),
        ({"policy.nstep": 3}, "works on a simulator's steps"),
        ({"env.limits.cost": 1}, "needs episodes to play"),
        ({"demonstrations": "log.csv"}, "needs envs to step"),
        ({"data.columns.ignore": "reward", "policy.type": "iql"}, "needs rewards"),
    ],
)
def test_what_a_log_cannot_do_is_refused(overrides, message):
    with pytest.raises(ConfigError, match=message):
        ding_ext.train({"data": lever_log(Lever, "random", 3)}, overrides)


def test_collect_records_what_the_env_gave(capsys):
    assert main(["collect", "random", "--env", "CartPole-v1", "-o", "log.csv", "--episodes", "40"]) == 0
    rows = pd.read_csv("log.csv")
    assert f"Wrote {len(rows):,} rows of 40 episodes" in capsys.readouterr().out
    observed = [f"obs_{index}" for index in range(4)]
    assert list(rows) == ["episode", "step", *observed, "action", "reward", "terminated", "truncated"]
    assert rows.terminated.tolist() == (rows.episode != rows.episode.shift(-1)).tolist()
    # A cart moves by its speed, for a fiftieth of a second.
    moved = (rows.obs_0.shift(-1) - rows.obs_0 - 0.02 * rows.obs_1)[rows.terminated == 0]
    assert moved.abs().max() < 1e-6


class Lock(gymnasium.Env):
    """It pays only for 12 right moves in a row, which chance does not find."""

    observation_space = gymnasium.spaces.Box(0, 12, (2,))

    def __init__(self, discrete):
        self.action_space = gymnasium.spaces.Discrete(4) if discrete else gymnasium.spaces.Box(-0.5, 3.5, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.opened = 0
        return self._observe(), {}

    def step(self, action):
        is_right = abs(np.ravel(action)[0] - self.code) < 0.5
        self.opened += int(is_right)
        return self._observe(), float(self.opened == 12), not is_right or self.opened == 12, False, {}

    def _observe(self):
        self.code = self.np_random.integers(4)
        return np.float32([self.code, self.opened])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "discrete"), [("batched_ppo", True), ("batched_dqn", True), ("batched_sac", False)]
)
def test_demonstrations_open_a_lock_that_chance_does_not(learner, discrete):
    kwargs = {"env.kwargs": {"discrete": discrete}}
    collect(lambda obs: obs[0], "shown.csv", kwargs | {"seed": 0}, env=Lock, episodes=20)
    overrides = kwargs | {"policy.type": learner, "max_env_step": 2_000}
    assert ding_ext.train(None, overrides, env=Lock).eval_return_mean < 0.3
    assert ding_ext.train(None, overrides | {"demonstrations": "shown.csv"}, env=Lock).eval_return_mean > 0.8
