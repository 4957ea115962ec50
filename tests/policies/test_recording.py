"""Recorded functions and updates against plain ones, bit for bit."""

import copy

import numpy as np
import pytest
import torch

from ding_ext.core.errors import RunError
from ding_ext.policies.dqn import DQNPolicy
from ding_ext.policies.networks import fresh, metric
from ding_ext.policies.networks.recording import Recorder
from ding_ext.sources import resolve
from tests.toys import finish, same_weights, start, toy_config

CPU = torch.device("cpu")
FALLING = {"type": "linear", "initial_value": 1.0, "final_value": 0.1, "decay_steps": 100}
TUNED = {"optimizer": "muon", "weight_decay": 0.1, "grad_clip_value": 0.05, "weight_averaging": 0.1}
TUNED |= {"learning_rate_factor": FALLING}
ANNEALED = {"anneal": True, "entropy_weight": 0.1}
NORMALISED = {"normalize_observations": True, "normalize_rewards": True}
HINDSIGHT = {"her": {"candidates": 2, "imitation": 1}}


class Growing(DQNPolicy):
    """Its targets depend on a number that a recording would freeze."""

    def target(self, batch, value_after):
        return super().target(batch, value_after) + self.updates


def trainer_of(env_id, learner, learn=None, **policy):
    learn = {"batch_size": 16, "epoch_per_collect" if learner == "batched_ppo" else "update_per_collect": 3} | (
        learn or {}
    )
    policy = {"type": learner, "learn": learn, "collect": {"n_sample": 8}} | policy
    trainer = resolve(toy_config({"type": "gymnasium", "env_id": env_id}, policy, 1000), {}).make_trainer()
    trainer.start(None)
    return trainer


def train(trainer, updates=21):
    def proceed():
        trainer.policy.pace(1 - trainer.policy.updates / 100, overdue=False)
        return trainer.policy.updates < updates

    trainer.run(proceed, None)
    return trainer.policy


def recorder_of_a_run_that_equals_the_plain_one(*args, **settings):
    recorded, plain = trainer_of(*args, **settings), trainer_of(*args, **settings)
    plain.policy.networks.recorder.obstacle = "the comparison"
    first = recorded.policy.get_weights()
    recorded, plain = train(recorded), train(plain)
    assert plain.networks.recorder.repeats == 0
    assert not same_weights(recorded.get_weights(), first)
    np.testing.assert_equal(recorded.networks.state_dict(), plain.networks.state_dict())
    return recorded.networks.recorder


@pytest.mark.parametrize(
    ("env_id", "learner", "settings", "recordings"),
    [
        ("Pendulum-v1", "batched_sac", {}, 1),
        ("Pendulum-v1", "batched_sac", {"learn": TUNED | {"actor_update_freq": 2}, "model": {"layer_norm": True}}, 2),
        ("Reach-v0", "batched_sac", HINDSIGHT | NORMALISED | {"twin_minimum": False}, 1),
        ("Pendulum-v1", "batched_td3", {"model": {"activation": "tanh"}, "target_clip": (-1, 0)}, 2),
        # Every other update is the actor's. Every third of those, so every sixth, copies the targets.
        ("Pendulum-v1", "batched_td3", {"learn": {"target_update_freq": 3}}, 4),
        ("Pendulum-v1", "batched_td3", {"learn": {"target_update_freq": 2}}, 3),
        ("CartPole-v1", "batched_dqn", NORMALISED | {"learn": TUNED, "action_gap": 0.5, "double": False}, 1),
        ("CartPole-v1", "batched_dqn", {"exploration": "parameter_noise", "learn": {"target_update_freq": 4}}, 2),
        ("CartPole-v1", "batched_dqn", {"exploration": "bootstrapped"}, 1),
        ("Cue-v0", "batched_dqn", {"action_gap": 0.5}, 1),
        ("CartPole-v1", "iql", NORMALISED, 2),
        ("Pendulum-v1", "iql", NORMALISED, 2),
        *((env_id, "batched_ppo", {"learn": ANNEALED}, 1) for env_id in ("CartPole-v1", "Pendulum-v1")),
    ],
)
def test_recorded_updates_give_the_bits_of_plain_ones(env_id, learner, settings, recordings):
    recorder = recorder_of_a_run_that_equals_the_plain_one(env_id, learner, **settings)
    assert (recorder.obstacle, recorder.repeats) == (None, 21 - recordings)


@pytest.mark.parametrize(
    ("env_id", "learner", "settings"),
    [
        ("CartPole-v1", "tests.policies.test_recording:Growing", {}),
        ("CartPole-v1", "batched_dqn", {"model": {"encoder": "tests.own:batch_normed"}}),
        ("CartPole-v1", "batched_dqn", NORMALISED | {"target_clip": (0, 0.5)}),
        ("CartPole-v1", "batched_ppo", {"model": {"recurrent": True}}),
        ("Taxi-v4", "batched_dqn", {"model": {"encoder_hidden_size_list": [132]}}),  # a large layer, which skips zeros
        ("Taxi-v4", "batched_dqn", {"max_nonzeros": 1}),
    ],
)
def test_an_update_that_a_recording_would_change_runs_plainly(env_id, learner, settings):
    assert recorder_of_a_run_that_equals_the_plain_one(env_id, learner, **settings).repeats == 0


def test_a_recorded_update_stops_before_it_learns_from_nan():
    policy = train(trainer_of("CartPole-v1", "batched_dqn"))
    before, repeats = policy.get_weights(), policy.networks.recorder.repeats
    batch = policy.source.replay.sample(16)
    with pytest.raises(RunError, match="The loss is NaN at update 22"):
        policy.run_updates([batch | {"reward": batch["reward"] * np.nan}])
    assert policy.networks.recorder.repeats == repeats + 1
    assert same_weights(policy.get_weights(), before)


def accumulated(x):
    total = torch.zeros_like(x)  # no constant, since it changes in place
    total[1:] += x[:-1]
    return total


def used_again_late(x):
    early = x.exp()
    view = early[:2]
    return (x.sin() + 1).cos().sum() * view


@pytest.mark.parametrize(
    ("function", "repeats"),
    [
        (accumulated, 2),
        (used_again_late, 2),
        (lambda x: (1 - x) / torch.full_like(x, 3).sqrt(), 2),
        (lambda x: torch.add(x, x, alpha=3).long() * 2, 2),
        (lambda x: x.pow(1) + x.square() * x.pow(3) + x.abs().pow(x), 2),
        (lambda x: x.double() / 3 + x.long().square() + x.sum(0).double() * x, 2),
        (lambda x: torch.div(x, 3, out=torch.empty(5)) + torch.mul(x, 0.1, out=torch.empty(5).double()), 2),
        (lambda x: x.sum() + x.mean() + x.mean(0, dtype=torch.float64) + x.amax() + x.max(0).values + x.sort()[1], 2),
        (lambda x: x * x.sum().item(), 0),
        (lambda x: x[x > 0], 0),
        (lambda x: x + torch.from_numpy(x.numpy() * 2), 0),
    ],
)
def test_a_function_follows_its_inputs(function, repeats):
    recorder = Recorder()
    for x in torch.randn(3, 5, generator=torch.Generator().manual_seed(0)):
        assert torch.equal(recorder(lambda inputs: function(inputs["x"]), {"x": x}), function(x))
    assert recorder.repeats == repeats


def test_fresh_numbers_and_metrics_are_new_in_each_call_and_each_shape_has_its_recording():
    recorder, factors = Recorder(), iter([1, 10, 100, 1000])

    def scaled_sum(inputs):
        return metric((inputs["x"] * fresh(lambda: next(factors), CPU)).sum()) / 2

    sums = [float(recorder(scaled_sum, {"x": torch.ones(size)})) for size in (2, 4, 2, 4)]
    assert (sums, recorder.repeats) == ([1, 20, 100, 2000], 2)


def test_a_copy_of_a_policy_trains_its_own_weights():
    policy = train(trainer_of("CartPole-v1", "batched_dqn"))
    before, twin = policy.get_weights(), copy.deepcopy(policy)
    twin.run_updates(policy.source.replay.batches(2, 16))
    assert same_weights(policy.get_weights(), before)
    assert twin.networks.recorder.repeats == 1


@pytest.mark.slow
def test_recording_does_not_import_torchs_compiler():
    script = (
        "import sys; from tests.policies.test_recording import train, trainer_of;"
        "policy = train(trainer_of('Pendulum-v1', 'batched_sac'));"
        "print(policy.networks.recorder.repeats, 'torch._dynamo' in sys.modules)"
    )
    assert finish(start("-c", script))[1].split() == ["20", "False"]
