import numpy as np
import pytest
import torch
from gym import spaces
from scipy import stats
from torch import tensor

from ding_ext.policies import losses
from ding_ext.policies.parts.distributions import ClippedGaussian, RoundedGaussian, Softmax
from ding_ext.policies.parts.normalization import ObservationNormalizer
from ding_ext.policies.parts.rewards import ReturnSpread
from ding_ext.policies.parts.rollouts import gae
from ding_ext.policies.sac import squashed_sample


def test_squared_error_sums_the_members_that_share_a_row():
    value, target = tensor([[2.0, 2], [6, 99]]), tensor([3.0, 0])
    # The errors are (-1, 2) and (3, a decoy that is masked).
    assert losses.squared_error(value, target, tensor([[1, 1], [1, 0]])).tolist() == [(1 + 9) / 2, 4 / 2]


def test_the_surrogate_gains_nothing_past_the_clip_and_loses_in_full():
    ratio, advantage = tensor([2.0, 2, 0.5, 0.5]), tensor([1.0, -1, 1, -1])
    loss = losses.clipped_surrogate(ratio.log(), torch.zeros(4), advantage, 0.2)
    assert loss.tolist() == pytest.approx([-1.2, 2, -0.5, 0.8])


def test_cross_entropy():
    assert losses.cross_entropy(tensor([[1.0, 3]]).log(), tensor([1])).item() == pytest.approx(-np.log(0.75))


@pytest.mark.parametrize(
    "loss",
    [
        lambda row, column: losses.squared_error(row, column),
        lambda row, column: losses.squared_error(column, row),
        lambda row, column: losses.td_target(column, row, row),
        lambda row, column: losses.clipped_surrogate(row, row, column, 0.2),
        lambda row, column: losses.pick(column, row[:2].long()),
    ],
)
def test_shapes_that_would_broadcast_are_refused(loss):
    with pytest.raises(ValueError, match="should have"):
        loss(torch.zeros(3), torch.zeros(3, 1))


def test_the_chooser_picks_a_legal_action_and_the_target_values_it():
    chooser, target = tensor([[9.0, 2, 1], [0, 1, 2]]), tensor([[10.0, 20, 99], [99, 99, 30]])
    mask = tensor([[0, 1, 0], [1, 1, 1]]).bool()
    assert losses.next_value(chooser, target, None).tolist() == [10, 30]
    assert losses.next_value(chooser, target, mask).tolist() == [20, 30]
    assert losses.next_value(None, target, mask).tolist() == [20, 99]


def test_gae_bootstraps_at_truncation_and_stops_at_every_end():
    # Steps: going on, truncated, terminated, going on. Values are 1, and 99 after the termination is a decoy.
    reward, after = np.array([[1.0], [2], [3], [4]]), np.array([[1.0], [10], [99], [6]])
    discount, done = np.array([[0.5], [0.5], [0], [0.5]]), np.array([[0], [1], [1], [0]], bool)
    # The errors are 0.5, 6, 2 and 6. Only the first carries the next one: 0.5 + 0.8 * 0.5 * 6.
    assert gae(reward, np.ones((4, 1)), after, discount, done, 0.8).ravel() == pytest.approx([2.9, 6, 2, 6])


def test_an_action_on_a_bound_has_the_likelihood_of_the_tail():
    gaussian, normal = ClippedGaussian(spaces.Box(0, 4, (1,))), stats.norm(3, 2)  # centre 2 + 0.5 * radius 2
    log_prob, entropy = gaussian.score(tensor([[0.5, 0.0]] * 3), tensor([[0.0], [1], [4]]), None)
    assert log_prob.tolist() == pytest.approx([normal.logcdf(0), normal.logpdf(1), normal.logsf(4)])
    assert entropy.tolist() == pytest.approx([normal.entropy() - 0.5] * 3)  # a uniform action's deviation is enough
    narrow = gaussian.score(tensor([[0.5, -1.0]]), tensor([[1.0]]), None)[1]
    assert narrow.item() == pytest.approx(normal.entropy() - 1)


def test_the_likelihoods_of_a_wide_integer_box_sum_to_one():
    rounded = RoundedGaussian(spaces.Box(0, 100, (1,), np.int32))
    odds = rounded.score(tensor([[0.5, -1.0]] * 101), torch.arange(101)[:, None], None)[0].exp()
    assert (odds.sum().item(), odds[:100].argmax().item()) == pytest.approx((1, 75))


def test_each_choice_has_its_own_softmax_and_its_part_of_the_mask():
    softmax = Softmax(spaces.MultiDiscrete([2, 3]), spaces.Dict(action_mask=spaces.MultiBinary(5)))
    output, mask = tensor([[1.0, 3, 99, 1, 99, 1]]).log(), tensor([[1, 1, 1, 0, 1]]).bool()  # the 99s are not legal
    assert softmax.score(output, tensor([[1, 2]]), mask)[0].exp().item() == pytest.approx(3 / 4 * 1 / 2)
    assert softmax.mode(output, mask).tolist() == [[1, 0]]


def test_the_squashed_density_matches_torchs():
    mean, log_std, noise = torch.from_numpy(np.random.default_rng(0).normal(0, 0.7, (3, 5, 2)))
    action, log_prob = squashed_sample(mean, log_std, noise)
    normal, tanh = torch.distributions.Normal(mean, log_std.exp()), torch.distributions.TanhTransform()
    torch.testing.assert_close(
        log_prob, torch.distributions.TransformedDistribution(normal, tanh).log_prob(action).sum(1)
    )


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_normalisation_removes_units_and_spares_the_other_columns(unit):
    observations, returns = ObservationNormalizer(np.array([0, 1]), 3), ReturnSpread()
    for value in 3, 7:  # a mean of 5 and a deviation of 2, then a constant, then a pixel
        observations.add(np.float32([[value * unit, unit, 255]]))
        returns.add(np.array([value * unit]))
    rows = tensor([[9 * unit, unit, 255], [999 * unit, unit, 0]]).float()
    np.testing.assert_allclose(observations(rows), [[2, 0, 255], [10, 0, 0]], atol=1e-4)
    assert returns.value == pytest.approx(2 * unit)


def test_a_rare_reward_is_scaled_by_its_size():
    returns = ReturnSpread()
    returns.add(np.zeros(9999))
    assert returns.value == 1
    returns.add(np.array([5.0]))
    assert returns.value == 5 / 10
