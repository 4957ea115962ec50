"""Seeded toy tasks with known answers."""

import numpy as np
import pytest
import torch
from gym import spaces

import ding_ext
from ding_ext.core.protocols import Task
from ding_ext.policies.dqn import DQNPolicy, DQNSettings
from ding_ext.policies.ppo import PPOPolicy, PPOSettings
from ding_ext.policies.sac import SACPolicy
from ding_ext.policies.td3 import TD3Policy
from ding_ext.sources import resolve
from tests.toys import TINY, metrics, same_weights, toy_config, weights

FAST = {"model": {"encoder_hidden_size_list": [16]}, "collect": {"n_sample": 16}}
LEARN = {"learning_rate": 0.02, "batch_size": 16}


@pytest.mark.parametrize(
    ("ending", "value"),
    # Every step pays 1, is the last, and looks the same. With gamma 0.5, v = 1 + 0.5 * discount * v.
    [({}, 1), ({"truncate": True}, 2), ({"truncate": True, "discount": 0.5}, 4 / 3)],
)
@pytest.mark.parametrize("learner", ["batched_dqn", "batched_ppo", "batched_td3"])
@pytest.mark.slow
def test_values_bootstrap_through_a_time_limit_and_honour_the_discount(learner, ending, value):
    env = {"type": "toy", "length": 1, "constant": True, "noise": 0, "continuous": learner == "batched_td3", **ending}
    learn = LEARN if learner == "batched_ppo" else LEARN | {"target_theta": 0.3, "update_per_collect": 12}
    ding_ext.train(
        toy_config(env, {"type": learner, "discount_factor": 0.5, "learn": learn, **FAST}, 400), output_dir="r"
    )
    critic = list(ding_ext.load_policy("r").networks.weights.values())[-1]
    action = torch.zeros(1, 1) if learner == "batched_td3" else None
    assert critic(torch.zeros(1, 2), action).max().item() == pytest.approx(value, abs=0.08)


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


def test_the_learning_rate_follows_its_factor():
    # Adam's first step is the learning rate: 0.1 times the factor, which is 0.25 halfway from 0.5 to 0.
    factor = {"initial_value": 0.5, "final_value": 0, "decay_steps": 100}
    policy = linear_dqn([0, 0, 0], [0, 0, 0], learn={"learning_rate": 0.1, "learning_rate_factor": factor})
    policy.env_steps = 50
    policy.learn_on_batch(BATCH)
    assert policy.get_weights()["q.0.bias"].ravel() == pytest.approx([0.025, 0, 0])


def linear_twins(cls, slope=0, **settings):
    """The critics give 0, their targets 4 and 10 plus `slope` times the action, and the actor 0."""
    task = Task(spaces.Dict(x=spaces.Box(-1, 1, (1,))), spaces.Box(-1, 1, (1,)))
    policy = cls(task, cls.settings_class(model={"encoder_hidden_size_list": []}, discount_factor=0.5, **settings), 0)
    policy.set_weights({name: array * ("temperature" in name) for name, array in policy.get_weights().items()})
    weight = np.tile([[0.0], [slope]], (2, 1, 1))
    policy._critics.target.load_state_dict({"0.weight": weight, "0.bias": np.array([[[4.0]], [[10.0]]])})
    return policy


def box_batch(rows=1):
    obs = {"x": np.zeros((rows, 1))}
    return {
        "obs": obs,
        "next_obs": obs,
        "action": np.zeros((rows, 1)),
        "reward": np.ones(rows),
        "discount": np.ones(rows),
    }


@pytest.mark.parametrize(("settings", "target"), [({}, 1 + 0.5 * 4), ({"twin_minimum": False}, 1 + 0.5 * 7)])
def test_td3_bootstraps_from_the_lower_critic(settings, target):
    assert linear_twins(TD3Policy, **settings).learn_on_batch(box_batch())["critic_loss"] == pytest.approx(
        target**2 / 2
    )


def test_td3_smooths_the_targets_action_with_clipped_noise():
    # Huge noise is clipped to +-0.25, so the targets are 3 +- 0.5 * 8 * 0.25, and half their mean square is 10 / 2.
    policy = linear_twins(TD3Policy, slope=8, learn={"noise_sigma": 1e6, "noise_clip": 0.25})
    assert policy.learn_on_batch(box_batch(20_000))["critic_loss"] == pytest.approx(5, abs=0.07)


@pytest.mark.parametrize("cls", [SACPolicy, TD3Policy])
def test_imitation_pulls_the_actor_to_the_actions_that_it_weighs(cls):
    policy = linear_twins(cls, learn={"learning_rate": 0.03, "actor_update_freq": 1})
    batch = box_batch(64) | {"action": np.tile([[0.5], [-0.9]], (32, 1))}
    rows = policy.encode_batch(batch) | {"imitation": np.tile([300.0, 0], 32)}
    policy.run_updates([rows] * 120)
    assert policy.for_evaluation(0).compute_actions(box_batch()["obs"])[0].item() == pytest.approx(0.5, abs=0.07)


def test_td3_delays_the_actor_and_the_targets():
    policy, moves = linear_twins(TD3Policy, learn={"actor_update_freq": 3}), []
    for _ in range(6):
        before = policy._critics.target.flat.clone()
        losses = policy.learn_on_batch(box_batch())
        moves.append(("actor_loss" in losses, not torch.equal(before, policy._critics.target.flat)))
    assert moves == [(False, False), (False, False), (True, True)] * 2


@pytest.mark.parametrize(("target_entropy", "rises"), [(0.69, True), (-3, False)])
def test_sac_adds_entropy_to_its_target_and_learns_its_temperature(target_entropy, rises):
    # The tanh of a standard normal has an entropy of 0.67. Half the mean square of 1 + 0.5 * (4 + 0.1 * 0.67) is 4.6.
    policy = linear_twins(SACPolicy, learn={"target_entropy": target_entropy})
    losses = policy.learn_on_batch(box_batch(20_000))
    assert (losses["entropy"], losses["critic_loss"]) == pytest.approx((0.67, 3.0335**2 / 2), abs=0.005)
    assert (np.exp(policy.get_weights()["temperature.log"]) > 0.1) == rises


@pytest.mark.parametrize(("entropy_weight", "bias"), [(0, [1, 0]), (0.1, [0.9, 0.1])])
def test_the_entropy_weight_levels_ppos_logits(entropy_weight, bias):
    learn = {"entropy_weight": entropy_weight, "learning_rate": 0.1}
    settings = PPOSettings(model={"encoder_hidden_size_list": []}, learn=learn)
    policy = PPOPolicy(Task(spaces.Box(-1, 1, (1,)), spaces.Discrete(2)), settings, 0)
    policy.set_weights(policy.get_weights() | {"actor.0.bias": np.array([[1.0, 0]])})
    policy.learn_on_batch({"obs": [[0]], "action": [0], "log_prob": [0], "advantage": [0], "return": [0]})
    assert policy.get_weights()["actor.0.bias"].ravel() == pytest.approx(bias, abs=1e-5)


def test_soft_and_hard_target_updates():
    soft = linear_dqn([0, 8, 0], [0, 0, 0], learn={"target_theta": 0.25})
    hard = linear_dqn([0, 8, 0], [0, 0, 0], learn={"target_update_freq": 2})
    for policy, expected in (soft, [2, 3.5]), (hard, [0, 8]):
        for value in expected:
            policy.learn_on_batch(BATCH)
            assert policy._target(torch.zeros(1, 1))[0, 1].item() == pytest.approx(value)


@pytest.mark.parametrize("strategy", ["e_greedy", "boltzmann", "bootstrapped", "ucb", "parameter_noise"])
@pytest.mark.slow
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
    policy.run_updates([BATCH | {"obs": obs, "next_obs": obs, "bootstrap_mask": np.array([[False, True]])}])
    moved = {name: (array != before[name]).any((1, 2)).tolist() for name, array in policy.get_weights().items()}
    assert moved["q.0.weight"] == [False, True]
    assert moved["prior.0.weight"] == [False, False]


def test_noisy_layers_draw_for_each_env_and_not_in_test():
    policy, obs = resolve("bitflip", TINY | {"policy.exploration": "parameter_noise"}).make_policy(), np.ones((50, 12))
    assert len(set(policy.compute_actions(obs)[0])) > 1
    assert len(set(policy.for_evaluation(0).compute_actions(obs)[0])) == 1


@pytest.mark.parametrize("learner", ["batched_dqn", "batched_ppo"])
@pytest.mark.slow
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
    overrides = {"max_env_step": 32, "policy.collect.n_sample": 32, "env.n_evaluator_episode": 1}
    ding_ext.train("pendulum_ppo", overrides, "r")
    assert metrics("r")[0]["exploration"] == pytest.approx(2, abs=0.05)  # it starts at half the range


@pytest.mark.parametrize("config", ["bitflip", "pendulum_td3", "cartpole_ppo", "recsim_slateq"])
def test_learn_on_batch_takes_what_the_env_gives(config):
    plan = resolve(config, {"env.collector_env_num": 8, "policy.learn.learning_rate": 1e-3})
    envs, policy = plan.source.envs.batch(plan.task), plan.make_policy()
    envs.reset(0)
    actions, extras = policy.compute_actions(envs.obs)
    batch = envs.step(actions)._asdict() | {"discount": np.zeros(8), "log_prob": extras.get("log_prob")}
    history = [policy.learn_on_batch(batch | {"advantage": np.ones(8), "return": np.ones(8)}) for _ in range(20)]
    losses = [name for name in history[0] if name.endswith("loss")]
    assert losses
    assert all(history[-1][name] < history[0][name] for name in losses)

    before, column = policy.get_weights(), "return" if "ppo" in config else "reward"
    with pytest.raises(ValueError, match=f"{column} holds NaN"):
        policy.learn_on_batch(batch | {"advantage": np.ones(8), column: np.array([np.nan] + [1] * 7)})
    assert same_weights(before, policy.get_weights())


@pytest.mark.slow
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
    assert torch.equal(policy._target.flat, policy._online.flat)
    with pytest.raises(ValueError, match=r"q.0.bias it needs \(1, 16\) and got \(2,\)"):
        policy.set_weights(trained | {"q.0.bias": np.zeros(2)})
