"""What every strategy must do, on every kind of space that it takes."""

import copy

import numpy as np
import pytest
from gym import spaces
from scipy import stats

from ding_ext.core.errors import ConfigError
from ding_ext.core.spaces import SlateSpace
from ding_ext.exploration import STRATEGIES, Needs, RunPhase, resolve_exploration

DISCRETE, BOX, SLATE = spaces.Discrete(4), spaces.Box(np.float32([[-1, 2]]), np.float32([[1, 6]])), SlateSpace(4, 2)
PAIRS = [
    pytest.param(name, space, id=f"{name}-{type(space).__name__}")
    for name in STRATEGIES
    for space in (DISCRETE, BOX, SLATE)
    if resolve_exploration(name).strategy_class().needs & Needs.possible_on(space)
]
ON_DISCRETE = [pair.values[0] for pair in PAIRS if pair.values[1] is DISCRETE]


def build(name, space, seed=0):
    return resolve_exploration(name).build(space, np.random.default_rng(seed))


def inputs(strategy, rows, row=(0.1, 0.4, 0.3, 0.2)):
    if strategy.action_space is BOX:
        return np.tile(row[:2], (rows, 1, 1))
    return np.tile(row, (rows, 10, 1) if Needs.HEADS in strategy.needs else (rows, 1))


def actions(strategy, values, mask=None):
    result = strategy.get_action(values, mask)
    return result[0] if isinstance(result, tuple) else result


@pytest.mark.parametrize(("name", "space"), PAIRS)
@pytest.mark.parametrize("phase", RunPhase)
@pytest.mark.parametrize("scale", [1, 1e300, 1e-300])
def test_a_row_or_a_batch_gives_actions_in_the_space(name, space, phase, scale):
    strategy = build(name, space)
    assert strategy.phase is RunPhase.TRAIN
    strategy.change_phase(phase)
    values = inputs(strategy, 20) * scale
    assert all(action in space for action in actions(strategy, values))
    assert actions(strategy, values[0].tolist()) in space
    assert strategy.steps == (21 if phase is RunPhase.TRAIN else 0)
    assert np.isfinite(strategy.get_control_param()).all()


@pytest.mark.parametrize(("name", "space"), PAIRS)
def test_testing_is_deterministic_even_on_ties(name, space):
    found = []
    for seed in range(2):
        strategy = build(name, space, seed)
        strategy.change_phase(RunPhase.TEST)
        found += actions(strategy, inputs(strategy, 30, [0.25] * 4)).tolist()
    assert all(action == found[0] for action in found)


@pytest.mark.parametrize(("name", "space"), PAIRS)
def test_heatup_is_uniform(name, space):
    strategy = build(name, space)
    strategy.change_phase(RunPhase.HEATUP)
    drawn = actions(strategy, inputs(strategy, 4000))
    if space is BOX:
        assert stats.kstest(drawn[:, 0, 1], stats.uniform(2, 4).cdf).pvalue > 0.001
    else:
        counts = np.unique(drawn, axis=0, return_counts=True)[1]
        assert len(counts) == (4 if space is DISCRETE else 12)
        assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize(("name", "space"), PAIRS)
def test_nan_and_a_wrong_shape_are_errors(name, space):
    strategy = build(name, space)
    with pytest.raises(ValueError, match="NaN"):
        strategy.get_action(inputs(strategy, 2, [np.nan, 0, 0, 1]))
    with pytest.raises(ValueError, match="shape"):
        strategy.get_action(np.ones((3, 7)))


@pytest.mark.parametrize(("name", "space"), PAIRS)
def test_a_restored_strategy_goes_on_alike(name, space):
    first, second = build(name, space, 0), build(name, space, 1)
    values = np.random.default_rng(0).random(inputs(first, 50).shape)
    first.get_action(values)
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    np.testing.assert_array_equal(actions(first, values), actions(second, values))
    assert first.steps == second.steps == 100


@pytest.mark.parametrize("name", ON_DISCRETE)
def test_actions_follow_the_returned_probabilities_within_the_mask(name):
    strategy = build(name, DISCRETE)
    drawn, probabilities = strategy.get_action(inputs(strategy, 6000, [0.3, 0.9, 0.3, 0.2]), [1, 0, 1, 1])
    np.testing.assert_allclose(probabilities.sum(1), 1)
    expected, counts = probabilities.sum(0), np.bincount(drawn, minlength=4)
    assert expected[0] == pytest.approx(expected[2])  # the tie
    assert expected[1] == 0
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 0.001


@pytest.mark.parametrize("name", ON_DISCRETE)
@pytest.mark.parametrize("phase", RunPhase)
def test_each_row_has_its_own_mask(name, phase):
    strategy = build(name, DISCRETE)
    strategy.change_phase(phase)
    assert actions(strategy, inputs(strategy, 4), np.eye(4)).tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="no legal action"):
        strategy.get_action(inputs(strategy, 1), np.zeros(4))


def test_a_wrong_space_or_setting_is_refused():
    with pytest.raises(ConfigError, match="OUProcess does not work on"):
        build("ou_process", DISCRETE)
    with pytest.raises(ConfigError, match="Did you mean temperature_schedule"):
        resolve_exploration({"path": "boltzmann", "temperature": 1})
    with pytest.raises(ConfigError, match="subclass of ExplorationPolicy"):
        resolve_exploration("pathlib:Path")
