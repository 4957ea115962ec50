import numpy as np
import pytest
import torch
from gym import spaces
from scipy import stats

from ding_ext.policies import losses
from ding_ext.policies.distributions import ClippedGaussian, Softmax

RNG = np.random.default_rng(0)
ACTION, TARGET, WEIGHT = RNG.integers(4, size=9), RNG.standard_normal((2, 9)), RNG.random((2, 9))


def tensor_surrogate(log_prob):
    ratio, advantage = (log_prob - torch.tensor(WEIGHT[0])).exp(), torch.tensor(TARGET[0])
    return -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()


@pytest.mark.parametrize(
    ("shape", "ours", "plain"),
    [
        (
            (2, 9, 4),
            lambda q: losses.q_loss(q, ACTION, TARGET, WEIGHT),
            lambda q: (torch.tensor(WEIGHT) * (q[:, range(9), ACTION] - torch.tensor(TARGET)) ** 2).mean(1).sum() / 2,
        ),
        (
            (9, 4),
            lambda logits: losses.cross_entropy(logits, ACTION),
            lambda logits: torch.nn.functional.cross_entropy(logits, torch.tensor(ACTION)),
        ),
        ((9,), lambda log_prob: losses.clipped_surrogate(log_prob, WEIGHT[0], TARGET[0], 0.2), tensor_surrogate),
    ],
)
def test_loss_and_gradient_match_autograd(shape, ours, plain):
    x = torch.tensor(np.random.default_rng(1).standard_normal(shape), requires_grad=True)
    (expected := plain(x)).backward()
    loss, gradient = ours(x.detach().numpy())
    assert loss == pytest.approx(expected.item())
    np.testing.assert_allclose(gradient, x.grad, atol=1e-6)


def test_the_chooser_picks_a_legal_action_and_the_target_values_it():
    chooser, target = np.array([[9.0, 2, 1], [0, 1, 2]]), np.array([[10.0, 20, 99], [99, 99, 30]])
    assert losses.next_value(chooser, target, None).tolist() == [10, 30]
    assert losses.next_value(chooser, target, np.array([[0, 1, 1], [1, 1, 1]], bool)).tolist() == [20, 30]


def test_gae_bootstraps_at_truncation_and_stops_at_every_end():
    # Steps: going on, truncated, terminated, going on. Values are 1, and 99 after the termination is a decoy.
    reward, after = np.array([[1.0], [2], [3], [4]]), np.array([[1.0], [10], [99], [6]])
    discount, done = np.array([[0.5], [0.5], [0], [0.5]]), np.array([[0], [1], [1], [0]], bool)
    # The errors are 0.5, 6, 2 and 6. Only the first carries the next one: 0.5 + 0.8 * 0.5 * 6.
    advantage = losses.gae(reward, np.ones((4, 1)), after, discount, done, 0.8)
    assert advantage.ravel() == pytest.approx([2.9, 6, 2, 6])


def test_an_action_on_a_bound_has_the_likelihood_of_the_tail():
    gaussian, normal = ClippedGaussian(spaces.Box(0, 4, (1,))), stats.norm(3, 2)  # centre 2 + 0.5 * radius 2
    scores = gaussian.score(np.tile([0.5, 0.0], (3, 1)), np.float32([[0], [1], [4]]), None)
    assert scores.log_prob == pytest.approx([normal.logcdf(0), normal.logpdf(1), normal.logsf(4)])
    assert scores.entropy == pytest.approx([normal.entropy()] * 3)


@pytest.mark.parametrize(
    ("distribution", "actions", "mask"),
    [
        (ClippedGaussian(spaces.Box(0, 4, (2,))), np.float32([[0, 1], [4, 3], [2, 2]]), None),
        (Softmax(spaces.Discrete(4, start=1)), np.array([1, 4, 2]), np.array([[1, 0, 1, 1]] * 2 + [[1] * 4], bool)),
    ],
)
def test_distribution_gradients_match_finite_differences(distribution, actions, mask):
    output = np.random.default_rng(0).standard_normal((3, 4))
    scores = distribution.score(output, actions, mask)
    for column, step in enumerate(np.eye(4) * 1e-6):
        up, down = (distribution.score(output + sign * step, actions, mask) for sign in (1, -1))
        assert scores.log_prob_gradient[:, column] == pytest.approx((up.log_prob - down.log_prob) / 2e-6, abs=1e-4)
        assert scores.entropy_gradient[:, column] == pytest.approx((up.entropy - down.entropy) / 2e-6, abs=1e-4)
