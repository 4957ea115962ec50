"""The evolution strategy over a linear policy."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import ding_ext
from ding_ext.policies.parts.linear import Whitening
from tests.toys import TINY, same_weights, weights

SEARCH = {"policy.type": "policy_search", "env.n_evaluator_episode": 8}


def test_whitened_rows_are_uncorrelated_in_any_units_and_a_constant_is_left_out():
    first, second = np.random.default_rng(0).standard_normal((2, 5_000))
    rows = np.c_[1e3 * first + 1e4, 1e-3 * (first + second), np.full(5_000, 7), np.ones(5_000)]
    whitening = Whitening(4)
    whitening.add(rows)
    whitening.update()
    white = rows @ whitening.matrix
    np.testing.assert_allclose(3 * white.T @ white / 5_000, np.diag([1, 1, 0, 1]), atol=0.1)


class Lottery(gymnasium.Env):
    """The best action is half the observation less 500. Luck, which no action changes, dwarfs what that is worth."""

    observation_space, action_space = spaces.Box(990, 1010, (1,)), spaces.Box(-9, 9, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = np.float32(self.np_random.uniform(990, 1010, 1))
        return self.obs, {}

    def step(self, action):
        error = float(action[0] - (self.obs[0] / 2 - 500))
        return self.obs, self.np_random.normal(0, 1e4) - error**2, True, False, {}


@pytest.mark.slow
def test_common_random_numbers_cancel_luck_and_the_policy_is_exported():
    ding_ext.train(overrides=SEARCH | {"max_env_step": 4_000}, env=Lottery, output_dir="r")
    ding_ext.export("r", "policy.onnx")
    (actions,) = onnxruntime.InferenceSession("policy.onnx").run(None, {"obs": np.float32([[992], [1006]])})
    assert actions.ravel() == pytest.approx([-4, 3], abs=0.3)


def test_two_halves_give_the_weights_of_the_whole():
    own = {key: value for key, value in TINY.items() if not key.startswith("policy.")} | SEARCH
    ding_ext.train("bitflip", own | {"max_env_step": 1_200}, "whole")
    ding_ext.train(
        "bitflip", own | {"max_env_step": 1_200}, "halves", callbacks=[lambda row, _: row["env_steps"] > 500]
    )
    assert ding_ext.train(output_dir="halves", resume=True).updates > 4
    assert same_weights(weights("whole"), weights("halves"))
