"""Naming an env and nothing else."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import ding_ext
from ding_ext import ConfigError
from ding_ext.cli import main
from ding_ext.settings.overrides import get
from ding_ext.sources import resolve
from tests.envs.test_adapters import Strict
from tests.toys import Reach, ToyEnv, metrics, same_weights, weights

pytestmark = pytest.mark.filterwarnings("ignore::ding_ext.core.errors.Notice")


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ("CartPole-v1", {"policy.type": "batched_dqn", "env.stop_value": 475, "policy.her": None}),
        ("gymnasium.envs:Pendulum-v1", {"policy.type": "batched_sac", "env.stop_value": None}),
        (lambda: Match(spaces.Box(0, 1, (1,)), 0), {"policy.type": "batched_sac", "policy.twin_minimum": True}),
        (lambda: Strict(actions=spaces.Box(0, 1, (3,))), {"policy.random_collect_size": 2400}),
        ("FrozenLake-v1", {"policy.type": "batched_ppo", "policy.learn.anneal": True, "policy.discount_factor": 1}),
        ("examples.shop:Shop", {"policy.type": "batched_ppo", "policy.discount_factor": 0.9778}),
        (lambda: gymnasium.make("FrozenLake-v1", is_slippery=False), {"policy.type": "batched_dqn"}),
        ("tests.toys:Cue", {"policy.type": "batched_dqn", "policy.model.grid_codes": None}),
        ("bitflip", {"policy.her.strategy": "future", "env.judged_by": "success", "policy.reward_shift": -1}),
        (lambda: gymnasium.wrappers.TimeLimit(Reach(), 50), {"policy.target_clip": [-50, 0]}),
        (ToyEnv, {"env.type": "tests.toys:ToyEnv"}),
        ("MiniGrid-Empty-5x5-v0", {"policy.type": "batched_ppo", "policy.model.grid_codes": 16}),
        ("bsuite/catch/0", {"env.bsuite_id": "catch/0"}),
        pytest.param("dm_control/ball_in_cup-catch", {"env.domain": "ball_in_cup"}, marks=pytest.mark.slow),
        pytest.param(
            "FetchReach-v4", {"policy.type": "batched_sac", "env.judged_by": "success"}, marks=pytest.mark.slow
        ),
    ],
)
def test_the_choice_follows_the_interface_and_is_written_out_whole(env, expected):
    config = resolve({"env": env}).config
    assert {key: get(config, key) for key in expected} == expected
    assert resolve(config).config == config


@pytest.mark.parametrize(("size", "temperature"), [(1, 0.01), (2, 0.04), (6, 0.1)])
def test_sac_starts_cooler_with_fewer_action_dimensions(size, temperature):
    class Slide(gymnasium.Env):
        observation_space, action_space = spaces.Box(-9, 9, (1,)), spaces.Box(-1, 1, (size,))

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.x = self.np_random.uniform(-1, 1, 1).astype(np.float32)
            return self.x, {}

        def step(self, action):
            self.x = 0.8 * self.x + action[:1]
            return self.x, -abs(self.x[0]), False, False, {}

    assert get(resolve({"env": Slide}).config, "policy.learn.initial_temperature") == temperature


def test_a_grid_of_codes_does_not_widen_the_network():
    config = resolve({"env": "MiniGrid-DoorKey-5x5-v0"}).config
    assert get(config, "policy.model.encoder_hidden_size_list") == [64, 64]


def test_overrides_apply_on_top_and_a_named_learner_gets_derived_settings():
    overrides = {"policy.exploration.epsilon_schedule.final_value": 0.2, "env.collector_env_num": 3, "policy.nstep": 7}
    config = resolve({"env": "CartPole-v1"}, overrides).config
    assert {key: get(config, key) for key in overrides} == overrides
    assert get(config, "policy.exploration.max_hold") > 1
    assert resolve({"env": "CartPole-v1"}, {"policy.type": "batched_ppo"}).config["policy"]["normalize_observations"]
    picked = resolve("cartpole_ppo", {"policy.type": "auto"}).config["policy"]
    budget = {"max_env_step": resolve("cartpole_ppo").settings.max_env_step}
    assert picked == resolve({"env": "CartPole-v1"}, budget).config["policy"]
    with pytest.raises(ConfigError, match="Did you mean policy.nstep"):
        resolve({"env": "CartPole-v1"}, {"policy.nsteps": 1})


@pytest.mark.slow
def test_it_says_what_it_picked_and_its_config_repeats_the_run(capsys):
    assert main(["train", "--env", "Pendulum-v1", "max_env_step=1056", "env.n_evaluator_episode=1", "-o", "r"]) == 0
    assert capsys.readouterr().out.startswith("auto picked batched_sac, for a budget of 1,056 steps. The same actions")
    assert ding_ext.train("r/config.yaml", output_dir="again").updates > 0
    assert same_weights(weights("r"), weights("again"))


@pytest.mark.parametrize(("low", "dtype", "codes"), [(-1, np.int8, 16), (-128, np.int8, None), (0, bool, 16)])
def test_a_board_is_read_as_codes_only_where_they_stay_apart(low, dtype, codes):
    board = np.array([[max(low, -1), 0], [1, 1]], dtype)
    config = resolve({"env": lambda: Strict(spaces.Box(low, 1, (2, 2), dtype), observe=lambda _: board)}).config
    assert config["policy"]["model"]["grid_codes"] == codes


def test_a_goal_recipe_keeps_nothing_that_an_override_makes_wrong():
    config = resolve({"env": "bitflip"}, {"env.judged_by": "return", "policy.discount_factor": 0.999}).config
    assert (config["env"]["stop_value"], config["policy"]["target_clip"]) == (None, None)
    assert resolve({"env": "bitflip"}, {"policy.curiosity": "rnd"}).config["policy"]["target_clip"] is None
    for mark in -5, 5:
        with pytest.raises(ConfigError, match="no success rate"):
            resolve({"env": "bitflip"}, {"env.stop_value": mark})


@pytest.mark.parametrize(("kwargs", "mark"), [({"sutton_barto_reward": True}, None), ({"render_mode": None}, 475)])
def test_the_registered_pass_mark_is_only_for_the_registered_env(kwargs, mark):
    assert resolve({"env": "CartPole-v1"}, {"env.kwargs": kwargs}).settings.env.stop_value == mark


def test_a_budget_of_the_users_is_spent_whole():
    config = resolve({"env": "CartPole-v1"}, {"max_seconds": 5}).config
    assert (config["max_env_step"], config["env"]["stop_value"]) == (10**9, None)


def test_env_beside_a_config_replaces_its_env_and_its_cadence():
    config = resolve("cartpole_ppo", {"env": "Acrobot-v1"}).config
    assert [get(config, key) for key in ("env.env_id", "env.stop_value", "policy.type")] == [
        "Acrobot-v1",
        None,
        "batched_ppo",
    ]
    assert config["eval_share"] is not None
    assert resolve("cartpole_ppo", {"env": "Acrobot-v1", "eval_every": 99}).config["eval_share"] is None


def test_evaluations_are_paced_unless_a_config_says_no():
    assert resolve({"env": "CartPole-v1"}).settings.eval_share is not None
    assert resolve({"env": "CartPole-v1", "eval_share": None}).settings.eval_share is None


def test_evaluations_keep_to_their_share_of_the_steps():
    config = {
        "env": {"type": "tests.toys:ToyEnv", "length": 20, "n_evaluator_episode": 8},
        "policy": {"type": "random"},
    }
    ding_ext.train(config, {"max_env_step": 16_000, "eval_every": 8, "eval_share": 0.1}, "r")
    assert 0.07 < (len(metrics("r")) + 1) * 8 * 20 / 16_000 < 0.13


@pytest.mark.slow
def test_a_run_that_can_stop_is_evaluated_sooner_once_its_steps_have_doubled():
    env = {"type": "tests.toys:ToyEnv", "length": 20, "n_evaluator_episode": 8, "collector_env_num": 8}
    config = {"env": env, "policy": {"type": "random"}, "max_env_step": 16_000, "eval_every": 80, "eval_share": 0.1}
    can_stop, cannot = (
        [row["env_steps"] for row in metrics(ding_ext.train(config, {"env.stop_value": mark}).run_dir)]
        for mark in (1e9, None)
    )
    assert can_stop[1] < cannot[1] / 2
    assert len(can_stop) == pytest.approx(len(cannot), abs=1)  # the share is made up for later


class Match(gymnasium.Env):
    """One step that pays for closeness to a target. With a mask, the best action is barred."""

    def __init__(self, actions, target, mask=None):
        self.observation_space, self.action_space = spaces.Box(0, 1, (1,)), actions
        self.target, self.info = np.array(target), {} if mask is None else {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), self.info

    def step(self, action):
        assert action in self.action_space
        return np.zeros(1, np.float32), -float(abs(action - self.target).sum()), True, False, {}


@pytest.mark.parametrize(
    ("space", "target", "mask", "best", "tolerance"),
    [
        (spaces.MultiDiscrete([3, 5], np.int32), [1, 4], None, 0, 0),
        (spaces.MultiDiscrete([3, 2]), [0, 1], (np.int8([0, 1, 1]), np.int8([1, 1])), -1, 0),
        (spaces.MultiBinary(3), [1, 0, 1], np.int8([2, 2, 0]), -1, 0),
        (spaces.Box(-2, 2, (2,), np.int8), [-2, 1], None, 0, 0),
        (spaces.Box(0, 1000, (1,), np.int64), [700], None, 0, 100),
        (spaces.Box(-np.inf, np.inf, (1,)), [0.7], None, 0, 0.2),
    ],
)
@pytest.mark.slow
def test_every_ordinary_action_space_is_learned(space, target, mask, best, tolerance):
    result = ding_ext.train(
        overrides={"max_env_step": 3000, "policy.collect.n_sample": 256}, env=lambda: Match(space, target, mask)
    )
    assert result.eval_return_mean == pytest.approx(best, abs=tolerance)


def rescaled(env_id, observations=1.0, rewards=1.0):
    env = gymnasium.make(env_id)
    space = spaces.Box(-np.inf, np.inf, env.observation_space.shape, np.float64)
    env = gymnasium.wrappers.TransformObservation(env, lambda obs: (obs + np.float64(3)) * observations, space)
    return gymnasium.wrappers.TransformReward(env, lambda reward: reward * rewards)


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "CartPole-v1"])
@pytest.mark.slow
def test_units_do_not_change_what_is_learned(env_id):
    overrides = {"max_env_step": 1056, "env.n_evaluator_episode": 1, "policy.learn.update_per_collect": 2}
    for name, units in ("plain", (1, 1)), ("other", (2**-6, 2**-10)):
        ding_ext.train(overrides=overrides, env=lambda units=units: rescaled(env_id, *units), output_dir=name)
    for name, array in weights("plain").items():
        if not name.startswith(("observations.", "returns.")):
            np.testing.assert_allclose(weights("other")[name], array, atol=1e-3)


@pytest.mark.slow
def test_overlap_repeats_and_lags_by_one_step():
    overrides = {"max_env_step": 1056, "env.n_evaluator_episode": 2}
    plain = ding_ext.train(overrides=overrides, env="Pendulum-v1")
    first, _ = (
        ding_ext.train(None, overrides | {"env_manager.overlap": True}, name, env="Pendulum-v1") for name in "ab"
    )
    assert same_weights(weights("a"), weights("b"))
    assert 0 < first.updates == plain.updates - resolve("a/config.yaml").config["policy"]["learn"]["update_per_collect"]


@pytest.mark.slow
@pytest.mark.parametrize(("env", "steps", "threshold"), [("CartPole-v1", 26_000, 400), ("Pendulum-v1", 8_000, -300)])
def test_it_learns(env, steps, threshold):
    assert ding_ext.train(env=env, overrides={"max_env_step": steps}).eval_return_mean > threshold


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("Cartpole-v1", "Did you mean CartPole-v1"),
        ("dm_control/cheetah", "DOMAIN-TASK"),
        ("tests.toys:Nothing", "has no 'Nothing'"),
        (gymnasium.make("CartPole-v1"), "cannot take a ready one"),
        (lambda: Match(spaces.Text(3), 0), "Text"),
    ],
)
def test_a_name_that_cannot_work_is_explained(env, message):
    with pytest.raises(ConfigError, match=message):
        ding_ext.train(env=env)
