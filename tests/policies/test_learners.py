"""Seeded toy tasks with known answers."""

import numpy as np
import pytest
import torch
from gym import spaces

import ding_ext
from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.policies.dqn import DQNPolicy, DQNSettings
from ding_ext.resolve import resolve
from tests.toys import TINY, metrics, same_weights, toy_config, weights

FAST = {"model": {"encoder_hidden_size_list": [16]}, "collect": {"n_sample": 16}}
LEARN = {"learning_rate": 0.02, "batch_size": 16}


@pytest.mark.parametrize(
    ("ending", "value"),
    # Every step pays 1, is the last, and looks the same. With gamma 0.5, v = 1 + 0.5 * discount * v.
    [({}, 1), ({"truncate": True}, 2), ({"discount": 0.5}, 4 / 3)],
)
@pytest.mark.parametrize("learner", ["batched_dqn", "batched_ppo", "batched_td3"])
def test_values_bootstrap_through_a_time_limit_and_honour_the_discount(learner, ending, value):
    env = {"type": "toy", "length": 1, "constant": True, "noise": 0, "continuous": learner == "batched_td3", **ending}
    learn = LEARN if learner == "batched_ppo" else LEARN | {"target_theta": 0.3, "update_per_collect": 12}
    ding_ext.train(
        toy_config(env, {"type": learner, "discount_factor": 0.5, "learn": learn, **FAST}, 400), output_dir="r"
    )
    critic = list(ding_ext.load_policy("r").parts.values())[-1]
    assert critic(np.zeros((1, critic.architecture.inputs))).max() == pytest.approx(value, abs=0.08)


def linear_dqn(online, target, **settings):
    """Its values are the given biases, whatever the observation."""
    model = {"encoder_hidden_size_list": [], "dueling": False}
    policy = DQNPolicy(
        Task(spaces.Dict(x=spaces.Box(-1, 1, (1,))), spaces.Discrete(3)),
        DQNSettings(model=model, discount_factor=0.5, **settings),
        0,
    )
    for network, values in (policy._online, online), (policy._target, target):
        network.load_state_dict({"0.weight": np.zeros((1, 3)), "0.bias": np.array([values])})
    return policy


BATCH = {"obs": {"x": np.zeros((1, 1))}, "next_obs": {"x": np.zeros((1, 1))}, "action": np.array([0])}
BATCH |= {"reward": np.ones(1), "discount": np.ones(1)}


@pytest.mark.parametrize(
    ("settings", "extra", "target"),
    [
        ({}, {}, 1 + 0.5 * 4),  # the online network picks action 1
        ({"double": False}, {}, 1 + 0.5 * 10),
        ({}, {"next_obs": {"x": np.zeros((1, 1)), "action_mask": [[1, 0, 0]]}}, 1 + 0.5 * 2),
        ({"reward_shift": 2}, {"discount": [0]}, 3),
        ({"target_clip": (0, 2.5)}, {}, 2.5),
    ],
)
def test_dqn_target(settings, extra, target):
    loss = linear_dqn([0, 5, 1], [2, 4, 10], **settings).learn_on_batch(BATCH | extra)["loss"]
    assert loss == pytest.approx(target**2 / 2)


def test_soft_and_hard_target_updates():
    soft = linear_dqn([0, 8, 0], [0, 0, 0], learn={"target_theta": 0.25})
    hard = linear_dqn([0, 8, 0], [0, 0, 0], learn={"target_update_freq": 2})
    for policy, expected in (soft, [2, 3.5]), (hard, [0, 8]):
        for value in expected:
            policy.learn_on_batch(BATCH)
            assert policy._target(np.zeros((1, 1)))[0, 1] == pytest.approx(value)


@pytest.mark.parametrize("strategy", ["e_greedy", "boltzmann", "bootstrapped", "ucb", "parameter_noise"])
def test_each_value_strategy_learns_bitflip(strategy):
    overrides = {"env.n_bits": 6, "policy.exploration": strategy, "policy.model.encoder_hidden_size_list": [64]}
    result = ding_ext.train("bitflip", overrides | {"max_env_step": 60_000})
    assert (result.status, result.eval_return_mean > 0.9) == ("solved", True)


def test_the_main_job_needs_hindsight():
    solved = ding_ext.train("bitflip", output_dir="r")
    assert ding_ext.evaluate("r", episodes=1000).eval_return_mean >= 0.95
    for change in {"policy.her": None}, {"policy.type": "random"}:
        assert ding_ext.train("bitflip", change | {"max_env_step": solved.env_steps}).eval_return_mean < 0.02


def test_priors_stay_fixed_and_heads_learn_only_from_their_share():
    exploration = {"path": "bootstrapped", "architecture_num_q_heads": 2}
    policy = resolve(
        "bitflip", TINY | {"policy.exploration": exploration, "policy.learn.weight_decay": 0}
    ).make_policy()
    before, obs = policy.get_weights(), np.ones((1, 12), np.float32)
    policy.learn_on_rows(BATCH | {"obs": obs, "next_obs": obs, "weight": np.array([[False, True]])})
    moved = {name: (array != before[name]).any((1, 2)).tolist() for name, array in policy.get_weights().items()}
    assert moved["q.0.weight"] == [False, True]
    assert moved["prior.0.weight"] == [False, False]


def test_noisy_layers_draw_for_each_env_and_not_in_test():
    policy, obs = resolve("bitflip", TINY | {"policy.exploration": "parameter_noise"}).make_policy(), np.ones((50, 12))
    assert len(set(policy.compute_actions(obs)[0])) > 1
    assert len(set(policy.for_evaluation(0).compute_actions(obs)[0])) == 1


@pytest.mark.parametrize("learner", ["batched_dqn", "batched_ppo"])
def test_pictures_masks_and_offset_actions(learner):
    policy = {"type": learner, "learn": {"learning_rate": 0.003, "batch_size": 32}, "collect": {"n_sample": 64}}
    config = toy_config({"type": "gymnasium", "env_id": "Cue-v0", "n_evaluator_episode": 30}, policy, 400)
    assert ding_ext.train(config).eval_return_mean == 1


def test_gaussian_ppo_finds_the_best_action_and_has_a_density():
    config = toy_config({"type": "toy", "continuous": True}, {"type": "batched_ppo", "learn": LEARN, **FAST}, 600)
    assert ding_ext.train(config, output_dir="r").eval_return_mean > 4.5
    best, worst, outside = ding_ext.load_policy("r").compute_log_likelihoods([[1.0], [-1.0], [1.5]], np.zeros((3, 2)))
    assert 0 >= best > worst > outside == -np.inf


def test_gaussian_ppo_logs_its_own_deviation():
    ding_ext.train("pendulum_ppo", {"max_env_step": 16, "env.n_evaluator_episode": 1}, "r")
    assert metrics("r")[0]["exploration"] == pytest.approx(2, abs=0.05)  # it starts at half the range


@pytest.mark.parametrize("config", ["bitflip", "pendulum_td3", "cartpole_ppo", "recsim_slateq"])
def test_learn_on_batch_takes_what_the_env_gives(config):
    experiment = resolve(config, {"env.collector_env_num": 8, "policy.learn.learning_rate": 1e-3})
    envs, policy = experiment.envs.batch(experiment.task), experiment.make_policy()
    envs.reset(0)
    actions, extras = policy.compute_actions(envs.obs)
    batch = envs.step(actions)._asdict() | {"discount": np.zeros(8), "log_prob": extras.get("log_prob")}
    history = [policy.learn_on_batch(batch | {"advantage": np.ones(8), "return": np.ones(8)}) for _ in range(20)]
    assert all(history[-1][name] < loss for name, loss in history[0].items() if name.endswith("loss"))


def test_td3_reaches_gymnasium_goals_by_hindsight():
    env = {"type": "gymnasium", "env_id": "Reach-v0", "terminate_on_goal": True, "n_evaluator_episode": 50}
    learn = {"learning_rate": 0.003, "target_theta": 0.1, "update_per_collect": 8, "action_penalty": 1.0}
    policy = {"type": "batched_td3", "her": {}, "discount_factor": 0.9, "random_collect_size": 500}
    config = toy_config(env, policy | {"learn": learn, "collect": {"n_sample": 16}}, 5000, eval_every=1000)
    assert ding_ext.train(config).eval_success > 0.8


def test_nothing_is_learned_during_the_warm_up():
    ding_ext.train("bitflip", TINY | {"policy.random_collect_size": 300}, "r")
    assert [row["updates"] > 0 for row in metrics("r")] == [False, True]


def test_weights_are_copies_that_move_between_policies(tiny_run):
    policy, trained = resolve("bitflip", TINY).make_policy(), weights(tiny_run)
    untrained = policy.get_weights()
    policy.set_weights(trained)
    assert same_weights(policy.get_weights(), trained)
    assert not same_weights(untrained, trained)
    assert torch.equal(policy._target.params, policy._online.params)
    with pytest.raises(ValueError, match=r"q.0.bias it needs \(1, 16\) and got \(2,\)"):
        policy.set_weights(trained | {"q.0.bias": np.zeros(2)})


def test_cuda_trains_or_is_refused():
    if torch.cuda.is_available():
        assert ding_ext.train("bitflip", {"policy.cuda": True}).status == "solved"
    else:
        with pytest.raises(ConfigError, match="policy.cuda=False"):
            ding_ext.train("bitflip", {"policy.cuda": True})
