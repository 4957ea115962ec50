import numpy as np
import pytest
from gym import spaces
from scipy import stats

from ding_ext.core.spaces import SlateSpace
from ding_ext.core.trees import leaves, take
from ding_ext.policies import RandomPolicy

OBS = {"a": np.zeros((200, 3)), "b": (np.zeros(200),)}
NESTED = spaces.Dict(x=spaces.Discrete(2), y=spaces.Tuple([spaces.Box(0, 3, (1,)), spaces.MultiBinary(2)]))


@pytest.mark.parametrize(
    ("space", "volume", "outside"),
    [
        (spaces.Discrete(5, start=-2), 5, [3, -3, 0.5]),
        (spaces.MultiDiscrete([2, 3]), 6, [[2, 0], [0, -1]]),
        (spaces.MultiBinary([2, 2]), 16, [[[0, 1], [2, 0]]]),
        (spaces.Box(-1, 3, (2,)), 16, [[0, 3.1], [np.nan, 0]]),
        (spaces.Box(0, 255, (1,), np.uint8), 256, [[256]]),
        (SlateSpace(5, 3), 5 * 4 * 3, [[0, 1, 0], [0, 1, 5]]),
        (NESTED, 2 * 3 * 4, {"x": [0], "y": ([[4.0]], [[0, 1]])}),
    ],
)
def test_one_seeded_action_per_row_with_its_exact_likelihood(space, volume, outside):
    policy, twin, other = (RandomPolicy(None, space, seed=seed) for seed in (1, 1, 2))
    actions = policy.compute_actions(OBS)[0]
    assert all(take(actions, row) in space for row in range(200))
    np.testing.assert_equal(actions, twin.compute_actions(OBS)[0])
    assert not np.array_equal(next(leaves(actions)), next(leaves(other.compute_actions(OBS)[0])))
    assert policy.compute_log_likelihoods(actions, OBS, unknown=1) == pytest.approx([-np.log(volume)] * 200)
    assert (policy.compute_log_likelihoods(outside) == -np.inf).all()


def test_open_sides_follow_the_density_that_is_reported():
    space = spaces.Box(np.float32([-np.inf, 2, -np.inf, 0]), np.float32([np.inf, np.inf, 1, 4]))
    policy = RandomPolicy(None, space, seed=0)
    actions = policy.compute_actions(np.zeros(2000))[0]
    parts = [(stats.norm, actions[:, 0]), (stats.expon(2), actions[:, 1]), (stats.expon(-1), -actions[:, 2])]
    parts.append((stats.uniform(0, 4), actions[:, 3]))
    assert all(stats.kstest(values, law.cdf).pvalue > 0.001 for law, values in parts)
    assert policy.compute_log_likelihoods(actions) == pytest.approx(sum(law.logpdf(x) for law, x in parts), abs=1e-5)


@pytest.mark.parametrize("space", [spaces.Box(-1000, 1000, (1,)), spaces.Box(0, 255, (1,), np.uint8)])
def test_ignoring_the_bounds_breaks_both_of_them(space):
    actions = RandomPolicy(None, space, ignore_action_bounds=True, seed=0).compute_actions(OBS)[0]
    assert (actions < space.low).any()
    assert (actions > space.high).any()


def test_the_mask_is_respected_and_nothing_is_learned():
    policy, obs = RandomPolicy(None, spaces.Discrete(3), seed=0), {"action_mask": np.tile([1, 0, 1], (300, 1))}
    assert set(policy.compute_actions(obs)[0]) == {0, 2}
    assert policy.compute_log_likelihoods([0, 1], take(obs, slice(2))).tolist() == [-np.log(2), -np.inf]
    assert policy.get_weights() == policy.learn_on_batch({}) == {}
