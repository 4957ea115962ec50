"""`policy.max_nonzeros` changes how observations are kept, and not what is learned from them."""

import gymnasium
import numpy as np
import pytest
import torch

import ding_ext
from ding_ext.core.errors import ConfigError, RunError
from ding_ext.policies.networks.layers import WideLinear
from ding_ext.replay.sparse import pack, unpack
from tests.toys import TINY, same_weights, toy_config, weights

WIDE, NARROW = 300, 12  # only a wide first layer reads a sparse batch as it is
LINEAR = {"encoder_hidden_size_list": []}
HIDDEN = {"encoder_hidden_size_list": [8]}
NORMALISED = {"normalize_observations": True, "normalize_rewards": True}


class Sparks(gymnasium.Env):
    """Episodes of 4 steps, which show 0, 1, 2, 3 and then 0 non-zero numbers of either sign."""

    def __init__(self, size=WIDE, continuous=False):
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (size,))
        self.action_space = gymnasium.spaces.Box(-1, 1, (1,)) if continuous else gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return self._obs(), {}

    def step(self, action):
        self.clock += 1
        obs = self._obs()
        return obs, float(obs.sum() + np.sum(action)), False, self.clock == 4, {}

    def _obs(self):
        obs, count = np.zeros(self.observation_space.shape, np.float32), self.clock % 4
        obs[self.np_random.choice(len(obs), count, replace=False)] = self.np_random.standard_normal(count)
        return obs


gymnasium.register("Sparks-v0", Sparks)
gymnasium.register("NarrowSparks-v0", Sparks, kwargs={"size": NARROW})
gymnasium.register("ContinuousSparks-v0", Sparks, kwargs={"continuous": True})


def on(env_id, **policy):
    small = {"type": "batched_dqn", "collect": {"n_sample": 16}, "learn": {"batch_size": 16, "update_per_collect": 3}}
    return toy_config({"type": "gymnasium", "env_id": env_id, "n_evaluator_episode": 1}, small | policy, 64)


def test_pack_keeps_each_number_above_its_column():
    rows = np.float32([[0, -2, 0, 5], [0, 0, 0, 0], [7, 0, 0, 0]])
    assert pack(rows, 2).tolist() == [[[-2, 5], [1, 3]], [[0, 0], [0, 0]], [[7, 0], [0, 0]]]


@pytest.mark.parametrize("spare", [0, 3])
@pytest.mark.parametrize(
    "rows",
    [
        np.float32([[0, 0, 0], [-1.5, 0, 1e-30], [0, 0, 0], [0, -3, 0], [4, 5, -6], [0, 0, 0]]),
        np.zeros((2, 3), np.float32),
        np.uint8([[0, 255, 0], [1, 0, 1]]),
    ],
    ids=["signed", "all zero", "bytes"],
)
def test_unpack_gives_back_what_was_packed_in_reading_order(rows, spare):
    places, values = unpack(pack(rows, 3 + spare))
    assert places.tolist() == np.argwhere(rows).T.tolist()
    assert values.tolist() == rows[rows != 0].tolist()
    assert (places.dtype, values.dtype) == (np.int64, np.float32)


@pytest.mark.parametrize("members", [None, 2])
@pytest.mark.parametrize("rows", [[[0, -2, 0, 5], [0, 0, 0, 0], [0, 3, 0, 0]], [[0, 0, 0, 0]]], ids=["some", "none"])
def test_a_wide_layer_reads_sparse_rows_as_a_plain_product_does(rows, members):
    layer, x = WideLinear(4, 3, members, 1.0, np.random.default_rng(0)), torch.tensor(rows).float()
    outputs = layer(x.to_sparse()), x @ layer.weight + layer.bias
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), [layer.weight, layer.bias]) for y in outputs))


LEARNERS = {
    "linear": on("Sparks-v0", model=LINEAR),
    "linear, normalised": on("Sparks-v0", model=LINEAR, **NORMALISED),
    "hidden": on("Sparks-v0", model=HIDDEN, nstep=3),
    "hidden, normalised": on("Sparks-v0", model=HIDDEN, **NORMALISED),
    "narrow": on("NarrowSparks-v0", model=HIDDEN),
    "heads": on("Sparks-v0", model=LINEAR, exploration="bootstrapped"),
    "noisy and curious": on("Sparks-v0", model=HIDDEN, exploration="parameter_noise", curiosity="rnd"),
    "encoder": on("Sparks-v0", model=HIDDEN | {"encoder": "tests.own:normed"}),
    "td3": on("ContinuousSparks-v0", type="batched_td3", model=LINEAR),
    "sac": on("ContinuousSparks-v0", type="batched_sac", model=HIDDEN),
    "sac, normalised": on("ContinuousSparks-v0", type="batched_sac", model=HIDDEN, **NORMALISED),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_a_learner_ends_with_the_same_weights(name):
    ding_ext.train(LEARNERS[name], None, "dense")
    assert ding_ext.train(LEARNERS[name], {"policy.max_nonzeros": 3}, "sparse").updates >= 9
    # Sums are taken in another order. One update moves a weight by about 1e-3.
    torch.testing.assert_close(weights("sparse"), weights("dense"), rtol=0, atol=1e-5)


def test_too_many_nonzeros_name_the_setting_and_the_count():
    with pytest.raises(RunError, match=r"has 3 non-zero numbers, more than policy.max_nonzeros=2\. Raise it"):
        ding_ext.train(on("Sparks-v0", max_nonzeros=2))


@pytest.mark.parametrize("config", ["bitflip", on("Cue-v0")], ids=["hindsight", "images"])
def test_it_is_refused_with(config):
    with pytest.raises(ConfigError, match="policy.max_nonzeros goes with neither hindsight nor images"):
        ding_ext.train(config, {"policy.max_nonzeros": 64})


def test_a_resumed_run_ends_as_an_unbroken_one():
    sparse = TINY | {"policy.her": None, "policy.model.rescale_inputs": False, "policy.max_nonzeros": 12}
    ding_ext.train("bitflip", sparse, "whole")
    ding_ext.train("bitflip", sparse | {"max_env_step": 200}, "parts")
    assert not same_weights(weights("parts"), weights("whole"))
    with pytest.raises(ConfigError, match="policy.max_nonzeros"):  # the saved replay has the old layout
        ding_ext.train(None, {"max_env_step": 400, "policy.max_nonzeros": None}, "parts", resume=True)
    ding_ext.train(None, {"max_env_step": 400}, "parts", resume=True)
    assert same_weights(weights("parts"), weights("whole"))
