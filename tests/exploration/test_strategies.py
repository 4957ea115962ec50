import numpy as np
import pytest
from gym import spaces
from scipy import stats

from ding_ext.core.errors import ConfigError
from ding_ext.core.spaces import SlateSpace
from ding_ext.exploration import (
    UCB,
    AdditiveNoise,
    Boltzmann,
    Bootstrapped,
    Categorical,
    ContinuousEntropy,
    EGreedy,
    EGreedyParameters,
    LinearSchedule,
    OUProcess,
    RunPhase,
    TruncatedNormal,
)

THREE = spaces.Discrete(3)
WIDE = spaces.Box(-50, 50, (2,))


def test_epsilon_greedy_reports_the_mixture_and_sees_small_gaps():
    probabilities = EGreedy(THREE, epsilon_schedule=0.3).get_action([1000, 1000.005, 0])[1]
    assert probabilities == pytest.approx([0.1, 0.8, 0.1])


def test_schedules_count_env_steps_and_are_not_shared():
    params = EGreedyParameters(epsilon_schedule=LinearSchedule(1, 0, 100))
    used, unused = params.build(THREE, 0), params.build(THREE, 0)
    used.get_action(np.zeros((25, 3)))
    assert (used.get_control_param(), unused.get_control_param()) == (0.75, 1)


def test_epsilon_greedy_on_a_box_mixes_uniform_rows_with_the_inner_strategy():
    strategy = EGreedy(WIDE, rng=0, epsilon_schedule=0.25, continuous_exploration_policy_parameters="greedy")
    drawn = strategy.get_action(np.full((4000, 2), 3.0))
    moved = drawn[drawn[:, 0] != 3]
    assert stats.binomtest(len(moved), 4000, 0.25).pvalue > 0.001
    assert stats.kstest(moved[:, 1], stats.uniform(-50, 100).cdf).pvalue > 0.001


def test_categorical_takes_rounded_probabilities_and_is_one_hot_in_test():
    strategy, given = Categorical(THREE), np.float32([0.2, 0.5, 0.3])
    assert strategy.get_action(given)[1] == pytest.approx(given)
    with pytest.raises(ValueError, match="weights >= 0"):
        strategy.get_action([-0.5, 1, 0.5])
    strategy.change_phase(RunPhase.TEST)
    action, probabilities = strategy.get_action(given)
    assert (action, probabilities.tolist()) == (1, [0, 1, 0])


@pytest.mark.parametrize("offset", [0, 90, -200, 1e6])
def test_boltzmann_is_the_softmax_at_any_offset(offset):
    values = offset + 2 * np.log([1, 2, 5])
    assert Boltzmann(THREE, temperature_schedule=2).get_action(values)[1] == pytest.approx([1 / 8, 2 / 8, 5 / 8])


@pytest.mark.parametrize(("values", "temperature"), [([0, np.inf, -np.inf], 1), ([1, 2, 0], 1e-320), ([1, 2, 0], 0)])
def test_boltzmann_is_greedy_in_the_limit(values, temperature):
    assert Boltzmann(THREE, temperature_schedule=temperature).get_action(values)[1].tolist() == [0, 1, 0]


def test_boltzmann_slates_follow_plackett_luce():
    strategy = Boltzmann(SlateSpace(3, 2), rng=0, temperature_schedule=1)
    slates, probabilities = strategy.get_action(np.tile(np.log([1, 2, 3]), (6000, 1)))
    pairs, first, counts = np.unique(slates, axis=0, return_index=True, return_counts=True)
    expected = [(a + 1) / 6 * (b + 1) / (6 - a - 1) for a, b in pairs]
    assert stats.chisquare(counts, np.multiply(expected, 6000)).pvalue > 0.001
    assert probabilities[first, 0, pairs[:, 0]] * probabilities[first, 1, pairs[:, 1]] == pytest.approx(expected)


def test_bootstrapped_keeps_each_envs_head_until_its_episode_ends():
    strategy = Bootstrapped(THREE, rng=0, architecture_num_q_heads=3, epsilon_schedule=0)
    heads, done = np.tile(np.eye(3), (900, 1, 1)), np.arange(900) < 450  # head k prefers action k
    before = strategy.get_action(heads)[0]
    assert stats.chisquare(np.bincount(before)).pvalue > 0.001
    np.testing.assert_array_equal(before, strategy.get_control_param())
    strategy.reset(done)
    changed = strategy.get_action(heads)[0] != before
    assert not changed[~done].any()
    assert stats.binomtest(changed[done].sum(), 450, 2 / 3).pvalue > 0.001


@pytest.mark.parametrize(
    ("heads", "winner"), [([[99, 0, 0], [0, 1, 0], [0, 1, 0]], 1), ([[1, 0, 0], [0, 0, 5]], 2), ([[0, 0, 1]], 2)]
)
def test_bootstrapped_heads_vote_in_test_and_values_settle_ties(heads, winner):
    strategy = Bootstrapped(THREE, architecture_num_q_heads=len(heads))
    strategy.change_phase(RunPhase.TEST)
    assert strategy.get_action(heads)[0] == winner


def test_ucb_adds_the_spread_only_in_training():
    # Means are (1, 0, 0) and deviations (0, 3, 0), so the bounds are (1, 1.5, 0).
    strategy, heads = UCB(THREE, architecture_num_q_heads=2, lamb=0.5, epsilon_schedule=0), [[1, 3, 0], [1, -3, 0]]
    assert strategy.get_action(heads)[0] == 1
    assert strategy.get_control_param() == pytest.approx(1)
    strategy.change_phase(RunPhase.TEST)
    assert strategy.get_action(heads)[0] == 0


def test_additive_noise_is_a_share_of_the_range_and_independent():
    drawn = AdditiveNoise(WIDE, rng=0, noise_schedule=0.02).get_action(np.ones((3000, 2)))
    assert stats.kstest(drawn.ravel(), stats.norm(1, 2).cdf).pvalue > 0.001
    assert stats.pearsonr(*drawn.T).pvalue > 0.001


def test_additive_noise_on_an_unbounded_space_must_be_absolute():
    space = spaces.Box(-np.inf, np.inf, (1,))
    with pytest.raises(ConfigError, match="noise_as_percentage_from_action_space=False"):
        AdditiveNoise(space)
    strategy = AdditiveNoise(space, rng=0, noise_as_percentage_from_action_space=False, evaluation_noise=3)
    strategy.change_phase(RunPhase.TEST)
    assert stats.kstest(strategy.get_action(np.zeros((3000, 1))).ravel(), stats.norm(0, 3).cdf).pvalue > 0.001


def test_continuous_entropy_samples_the_networks_gaussian():
    drawn = ContinuousEntropy(WIDE, rng=0).get_action((np.ones((3000, 2)), np.tile([0.5, 4], (3000, 1))))
    assert stats.kstest(((drawn - 1) / [0.5, 4]).ravel(), "norm").pvalue > 0.001


def test_truncated_normal_has_no_mass_on_the_bounds():
    strategy = TruncatedNormal(spaces.Box(-2, 2, (2,)), rng=0, noise_schedule=0.25, clip_low=-1)
    drawn = strategy.get_action(np.tile([1.5, -0.5], (3000, 1)))
    for column, mean in zip(drawn.T, [1.5, -0.5], strict=True):
        assert stats.kstest(column, stats.truncnorm(-1 - mean, 2 - mean, loc=mean).cdf).pvalue > 0.001


def test_ou_process_has_its_variance_and_memory_and_resets_single_envs():
    strategy, zeros = (
        OUProcess(spaces.Box(-50, 50, (2, 2)), rng=0, mu=1, theta=2, sigma=3, dt=0.1),
        np.zeros((1500, 2, 2)),
    )
    *_, before, after = (strategy.get_action(zeros).ravel() for _ in range(40))
    assert stats.kstest(after, stats.norm(1, np.sqrt(3**2 / (2 * 2))).cdf).pvalue > 0.001
    assert np.corrcoef(before, after)[0, 1] == pytest.approx(np.exp(-2 * 0.1), abs=0.02)
    strategy.reset(done := np.arange(1500) % 2 == 0)
    np.testing.assert_array_equal((strategy.get_control_param() == 1).all((1, 2)), done)


def test_held_actions_last_as_a_zeta_distribution_says_and_end_with_the_episode():
    strategy = EGreedy(spaces.Discrete(500), rng=0, epsilon_schedule=1, max_hold=3)
    values = np.zeros((600, 500))
    first, second = (strategy.get_action(values)[0] for _ in range(2))
    assert np.mean(first == second) == pytest.approx(1 - 6 / np.pi**2, abs=0.05)
    strategy.reset(np.ones(600, bool))
    assert np.mean(second == strategy.get_action(values)[0]) < 0.02


def test_noise_with_timescales_keeps_its_deviation_and_persists():
    strategy = AdditiveNoise(spaces.Box(-50, 50, (1,)), rng=0, noise_schedule=0.01, noise_timescales=[1, 10])
    first, second = (strategy.get_action(np.zeros((20_000, 1))).ravel() for _ in range(2))
    persistence = (np.exp(-1) + np.exp(-0.1)) / 2
    assert (second.std(), np.corrcoef(first, second)[0, 1]) == pytest.approx((1, persistence), abs=0.02)


def test_the_inner_strategy_is_held_back_and_silenced_with_the_outer():
    inner = {"path": "additive_noise", "noise_schedule": LinearSchedule(0.1, 0, 1), "evaluation_noise": 0.1}
    params = EGreedyParameters(epsilon_schedule=0, continuous_exploration_policy_parameters=inner)
    held = params.build(WIDE, 0)
    held.get_action(np.zeros(2))
    held.steps = 0  # as explore_until_rewarded does
    assert held.get_action(np.zeros(2)).all()
    silent = params.without_evaluation_noise().build(WIDE, 0)
    silent.change_phase(RunPhase.TEST)
    assert not silent.get_action(np.zeros(2)).any()
