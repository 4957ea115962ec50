"""A user's own encoder, learner, callbacks and first weights."""

import shutil

import numpy as np
import pytest
import torch

import ding_ext
from ding_ext import ConfigError, RunError
from ding_ext.core.imports import name_of
from ding_ext.policies.dqn import DQNPolicy
from ding_ext.sources import resolve
from tests import own
from tests.toys import TINY, metrics, same_weights, toy_config, weights

NORMED = {"policy.model.encoder": "tests.own:normed"}


def test_an_encoder_with_layer_norm_and_dropout_learns_8_bits():
    result = ding_ext.train("bitflip", NORMED | {"env.n_bits": 8, "max_env_step": 100_000}, "r")
    assert (result.status, result.eval_return_mean > 0.95) == ("solved", True)
    policy, obs = ding_ext.load_policy("r"), np.ones((2, 16))
    assert np.ptp(policy.compute_actions(obs)[1]["values"], axis=0).max() < 1e-5  # no dropout


@pytest.mark.parametrize(
    "overrides",
    [
        NORMED | {"policy.model.encoder_kwargs": {"width": 8, "dropout": 0.5}},
        NORMED | {"policy.type": "batched_ppo", "policy.model.layer_norm": True},
        NORMED | {"policy.exploration": "ucb"},
        NORMED | {"policy.exploration": "parameter_noise"},
        {"policy.model.encoder": "tests.own:batch_normed"},
        NORMED | {"policy.type": "tests.own:Listed"},
        {"policy.type": "tests.own:Climber", "policy.step_size": 2},
    ],
)
@pytest.mark.slow
def test_what_is_the_users_follows_the_seed_and_resumes_bit_for_bit(overrides):
    overrides = (
        TINY if "policy.step_size" not in overrides else {k: v for k, v in TINY.items() if "policy" not in k}
    ) | overrides
    ding_ext.train("bitflip", overrides | {"eval_every": 80}, "whole")
    torch.manual_seed(1)
    ding_ext.train("bitflip", overrides | {"max_env_step": 200}, "halves")
    halfway = weights("halves")
    ding_ext.train(overrides={"max_env_step": 400}, output_dir="halves", resume=True)
    assert same_weights(weights("whole"), weights("halves"))
    assert not same_weights(halfway, weights("halves"))
    first, other = (resolve("bitflip", overrides | {"seed": seed}).make_policy().get_weights() for seed in (0, 1))
    assert not all(np.array_equal(first[name], other[name]) for name in first if "module" in name or name == "level")


def test_other_arguments_for_the_encoder_are_refused_on_loading():
    ding_ext.train("bitflip", TINY | NORMED, "r")
    with pytest.raises(ConfigError, match="trained with policy.model.encoder_kwargs={}"):
        ding_ext.load_policy("r", {"policy.model.encoder_kwargs.dropout": 0.9})


def test_dropout_is_on_in_an_update():
    batch = dict.fromkeys(["obs", "next_obs"], np.ones((1, 12))) | {"action": [0], "reward": [5], "discount": [0]}
    overrides = TINY | NORMED | {"policy.model.encoder_kwargs.dropout": 0.5}
    assert len({resolve("bitflip", overrides).make_policy().learn_on_batch(batch)["loss"] for _ in range(3)}) == 3


def test_buffers_are_learned_saved_and_reach_the_target():
    trainer = resolve("bitflip", TINY | {"policy.model.encoder": "tests.own:batch_normed"}).make_trainer()
    trainer.start(None)
    trainer.run(lambda: trainer.env_steps < 240, None)
    mean = trainer.policy.get_weights()["q.0.module.0.running_mean"]
    assert (mean > 0.1).all()  # bits as the env gives them, not rescaled
    np.testing.assert_array_equal(trainer.policy._target.state_dict()["0.module.0.running_mean"], mean)


@pytest.mark.parametrize("learner", ["batched_td3", "batched_sac", "batched_ppo"])
def test_an_encoder_gets_the_envs_nesting_and_dtypes_and_its_frozen_weights_stay(learner):
    env = {"type": "gymnasium", "env_id": "Gallery-v0", "kwargs": {"mixed": True, "continuous": True}}
    policy = {"type": learner, "model": {"encoder": "tests.own:Spy"}, "learn": {"weight_decay": 0.5, "batch_size": 8}}
    assert ding_ext.train(toy_config(env, policy | {"collect": {"n_sample": 32}}, 32), output_dir="r").updates > 0
    picture = np.random.default_rng(0).integers(256, size=(1, 8, 8, 1), dtype=np.uint8)
    ding_ext.load_policy("r").compute_actions({"clock": np.float32([[2]]), "picture": picture})
    torch.testing.assert_close(own.Spy.seen, {"picture": torch.tensor(picture), "clock": torch.tensor([[2.0]])})
    assert weights("r")["actor.0.module.frozen"] == 1


@pytest.mark.parametrize(
    ("config", "overrides", "message"),
    [
        ("bitflip", {"policy.model.encoder": "tests.own:one_number_for_all"}, r"must give features \[B, F\]"),
        ("bitflip", {"policy.model.encoder": "builtins:repr"}, "must return a torch.nn.Module"),
        ("bitflip", NORMED | {"policy.model.encoder_kwargs.depth": 2}, "unexpected keyword argument 'depth'"),
        ("bitflip", {"policy.model.encoder_kwargs.depth": 2}, "needs an encoder"),
        ("bitflip", {"policy.model.encoder_hidden_size_list": [1] * 100_000}, "100,000 entries, and the limit is 100"),
        ("bitflip", {"policy.model.grid_codes": 4}, "grid_codes=4 needs an integer Box"),
        ("recsim_slateq", NORMED, "policy.model.encoder"),
        ("bitflip", {"policy.type": "tests.own:Spy"}, "subclass of ding_ext.policies.Policy"),
        ("bitflip", {"policy.type": "tests.own:Climber", "policy.stepsize": 1}, "Did you mean policy.step_size"),
        ("bitflip", {"callbacks": "tests.own:nothing"}, "has no 'nothing'"),
    ],
)
def test_a_mistake_in_them_is_refused_before_there_is_a_folder(config, overrides, message, tmp_path):
    with pytest.raises(ConfigError, match=message):
        ding_ext.train(config, overrides)
    assert not list(tmp_path.iterdir())


def learner_with(part):
    class Own(DQNPolicy):
        def __init__(self, *args):
            super().__init__(*args)
            self.part = part(self)

    return resolve("bitflip", TINY | {"policy.type": name_of(Own), "policy.learn.weight_averaging": 0.1}).make_policy()


def test_no_network_of_a_learner_is_left_out_of_its_weights():
    with pytest.raises(ConfigError, match="Two sets of weights are named 'q'"):
        learner_with(lambda self: self.new_network("q", 1))
    with pytest.raises(ConfigError, match="batched_dqn.part is a module that would not be saved"):
        learner_with(lambda self: torch.nn.Linear(1, 1))
    learner_with(lambda self: torch.nn.Linear(1, 1).requires_grad_(False))
    learner_with(lambda self: self.new_network("v", 1).module)
    averaged = learner_with(lambda self: self.new_average(self.new_network("v", 1)))
    assert averaged.get_weights().keys() >= {"average.0.weight", "average_1.0.weight"}


def test_callbacks_see_each_line_disturb_nothing_and_may_end_the_run(tiny_run):
    rows = []

    def watch(row, policy):
        rows.append(row)
        policy.compute_actions(np.zeros((3, 12)))

    ding_ext.train("bitflip", TINY, "watched", callbacks=[watch])
    assert rows == metrics("watched")
    assert same_weights(weights("watched"), weights(tiny_run))
    stopped = ding_ext.train("bitflip", TINY | {"callbacks": ["tests.own:stop_at_200"]})
    assert (stopped.status, stopped.env_steps) == ("finished", 200)


def test_a_callback_that_raises_costs_nothing_of_the_run(tiny_run):
    with pytest.raises(RunError, match="callback <lambda> failed. ZeroDivisionError"):
        ding_ext.train("bitflip", TINY, "r", callbacks=[lambda row, policy: 1 / 0])
    ding_ext.train(output_dir="r", resume=True)
    assert same_weights(weights("r"), weights(tiny_run))


def test_init_from_takes_weights_that_fit_and_is_not_needed_by_a_resume(tiny_run):
    at_once = {"init_from": "run", "seed": 5, "eval_every": 8}
    ding_ext.train("bitflip", TINY | at_once, "r", callbacks=[lambda row, policy: True])
    assert same_weights(weights("r"), weights(tiny_run, "best.pt"))
    for change, message in (
        ({"env.n_bits": 7}, "for q.0.weight it needs"),
        ({"policy.model.activation": "tanh"}, "relu"),
    ):
        with pytest.raises(ConfigError, match=message):
            ding_ext.train("bitflip", TINY | change | {"init_from": "run/ckpt/last.pt"})
    shutil.rmtree(tiny_run)
    assert ding_ext.train(overrides={"max_env_step": 80}, output_dir="r", resume=True).updates > 0


def test_the_training_return_covers_the_episodes_since_the_last_line():
    env = {"type": "toy", "length": 3, "constant": True}
    ding_ext.train(toy_config(env, {"type": "random"}, 4 * 6, eval_every=4 * 2), output_dir="r")
    assert [row.get("train_return_mean") for row in metrics("r")] == [None, 3, 3]
