"""The policy that is handed over, by `act` or as ONNX, is the one that learned."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from ding_ext.policies.sac import squashed_sample
from tests.envs.scripted import Scripted, exported, trained

QUICK = {"learn": {"learning_rate": 0.02, "epoch_per_collect": 4}, "collect": {"n_sample": 64}}


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "bound"), [(np.float64, np.inf), (np.int64, 4e9)])
def test_a_small_change_in_a_large_reading_is_learned(dtype, bound):
    def make():
        return Scripted(
            spaces.Box(-bound, bound, (1,), dtype),
            observe=lambda rng: np.array([1.7e9 + rng.choice([-30, 30])], dtype),
            reward=lambda env, action: action == (env.obs[0] > 1.7e9),
            length=1,
        )

    # float32 has a step of 128 here, so it rounds both to the same number.
    policy, readings = trained(make, QUICK, 384), np.array([[1.7e9 - 30], [1.7e9 + 30]], dtype)
    assert [policy.act(reading) for reading in readings] == [0, 1]
    assert exported()({"obs": readings})["action"].tolist() == [0, 1]


def test_a_small_change_in_a_large_reading_shows_in_a_list_too():
    def observe(rng):
        return tuple(1.7e9 + rng.uniform(-30, 30, (rng.integers(3), 1)))

    times = spaces.Sequence(spaces.Box(-np.inf, np.inf, (1,), np.float64))
    policy = trained(lambda: Scripted(times, spaces.Box(-1, 1, (1,)), observe))
    lists = np.array([[[1.7e9 - 30]], [[1.7e9 + 30]]])
    early, late = (policy.act(tuple(each)).item() for each in lists)
    assert early != pytest.approx(late, abs=1e-5)
    assert exported()({"obs": lists})["action"].ravel() == pytest.approx([early, late], abs=1e-6)


@pytest.mark.parametrize("constant", [0.0, 0.1])
def test_a_feature_that_never_varied_changes_nothing(constant):
    seen, actions = spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(-1, 1, (1,))
    policy = trained(lambda: Scripted(seen, actions, lambda rng: [rng.normal(), constant]))
    obs = np.float32([[0.5, constant], [0.5, constant + 1e-6], [-0.5, constant]])
    for same, drifted, other in policy.compute_actions(obs)[0], exported()({"obs": obs})["action"]:
        assert drifted == pytest.approx(same, abs=1e-6)
        assert other != pytest.approx(same, abs=1e-6)


@pytest.mark.parametrize("learner", ["batched_ppo", "batched_sac"])
def test_rescaled_actions_come_in_the_envs_units(learner):
    actions = spaces.Box(100, 200, (2,), np.float64)
    policy = trained(lambda: Scripted(actions=actions), {"type": learner}, rescale_actions=True)
    obs = np.float32([[0.3, -0.7]])
    expected = 150 + 50 * policy.compute_actions(obs)[0][0]
    for found in policy.act(obs[0]), exported()({"obs": obs})["action"][0]:
        assert (found.dtype, found) == (np.float64, pytest.approx(expected))


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.uint16])
def test_the_file_has_the_spaces_dtypes(dtype):
    policy = trained(lambda: Scripted(spaces.Box(0, 30_000, (2,), dtype), spaces.MultiDiscrete([3, 5], dtype)))
    obs = np.array([[0, 30_000], [20_000, 7]], dtype)
    found = exported()({"obs": obs})["action"]
    assert (found.dtype, policy.act(obs[0]).dtype) == (dtype, dtype)
    assert found.tolist() == [policy.act(row).tolist() for row in obs]


@pytest.mark.slow
def test_an_action_with_equal_bounds_does_not_stop_learning():
    def make():
        actions = spaces.Box(np.float32([-1, 3]), np.float32([1, 3]))
        return Scripted(spaces.Discrete(2), actions, reward=lambda env, a: 10 * a[0] * (2 * env.obs - 1), length=1)

    learn = {"learning_rate": 0.01, "update_per_collect": 16, "batch_size": 32}
    model = {"encoder_hidden_size_list": [32]}
    policy = trained(make, {"type": "batched_sac", "random_collect_size": 64, "learn": learn, "model": model}, 192)
    np.testing.assert_allclose([policy.act(0), policy.act(1)], [[-1, 3], [1, 3]], atol=0.3)


def test_an_action_with_equal_bounds_adds_nothing_to_sacs_entropy():
    mean, zeros = torch.tensor([[0.0, 99.0]]), torch.zeros(1, 2)
    # At the mode of a unit normal, where tanh has the slope 1.
    assert squashed_sample(mean, zeros, zeros, [0])[1].item() == pytest.approx(-np.log(2 * np.pi) / 2)
