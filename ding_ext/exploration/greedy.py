"""Greedy and epsilon-greedy, the two strategies that serve both discrete and continuous spaces."""

from typing import Any

import numpy as np
from gym import spaces

from ding_ext.core.errors import ConfigError
from ding_ext.core.settings import Count, Probability
from ding_ext.core.spaces import SlateSpace
from ding_ext.exploration.base import ExplorationParameters, ExplorationPolicy, Needs, RunPhase
from ding_ext.exploration.catalog import ExplorationSetting
from ding_ext.exploration.continuous import AdditiveNoiseParameters, ContinuousExploration, uniform_actions
from ding_ext.exploration.discrete import DiscreteExploration, best_actions
from ding_ext.exploration.schedules import LinearSchedule, ProbabilitySchedule

_FALLING_EPSILON = LinearSchedule(initial_value=0.5, final_value=0.01, decay_steps=50_000)


class GreedyParameters(ExplorationParameters):
    path: str = "ding_ext.exploration:Greedy"


class Greedy(DiscreteExploration, ContinuousExploration):
    """The best action, or the mean."""

    parameters_class = GreedyParameters
    needs = Needs.VALUES | Needs.MEAN

    def get_action(self, action_values: Any, mask: Any = None) -> Any:
        kind = ContinuousExploration if isinstance(self.action_space, spaces.Box) else DiscreteExploration
        return kind.get_action(self, action_values, mask)

    def weights(self, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return best_actions(values)

    def perturb(self, mean: np.ndarray, std: np.ndarray | None) -> np.ndarray:
        return mean


class EpsilonParameters(ExplorationParameters):
    epsilon_schedule: ProbabilitySchedule = _FALLING_EPSILON  # the chance of a uniform action in TRAIN
    evaluation_epsilon: Probability = 0.0  # the chance of a uniform action in TEST


class EpsilonMixture(DiscreteExploration):
    """A uniform legal action with probability epsilon, drawn for each row. Otherwise the best one."""

    params: EpsilonParameters

    @property
    def epsilon(self) -> float:
        if self.phase is RunPhase.TEST:
            return self.params.evaluation_epsilon
        return self.params.epsilon_schedule.value(self.steps)

    def weights(self, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return self._mix(best_actions(values), mask)

    def test_weights(self, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return self._mix(super().test_weights(values, mask), mask)

    def _mix(self, best: np.ndarray, mask: np.ndarray) -> np.ndarray:
        epsilon = self.epsilon
        if epsilon == 0:
            return best
        # Counting along rows is slow, and most batches have neither a tie nor a mask.
        ties = 1 if np.count_nonzero(best) == len(best) else best.sum(1, keepdims=True)
        choices = mask.shape[1] if mask.all() else mask.sum(1, keepdims=True)
        return np.where(best, (1 - epsilon) / ties + epsilon / choices, epsilon / choices)


class EGreedyParameters(EpsilonParameters):
    path: str = "ding_ext.exploration:EGreedy"
    continuous_exploration_policy_parameters: ExplorationSetting = AdditiveNoiseParameters()  # the other rows, on a Box
    max_hold: Count = 1  # a uniform action is held for n steps up to this, with odds of 1 / n^2


class EGreedy(EpsilonMixture):
    """Epsilon-greedy. On a Box, the rows that are not uniform follow an inner strategy.

    With `max_hold` it is extended in time (Dabney et al. 2020). The probabilities are then given the holds.
    """

    parameters_class = EGreedyParameters
    needs = Needs.VALUES | Needs.MEAN
    saved = ("_inner", "_held", "_steps_left")
    params: EGreedyParameters

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self._inner: ExplorationPolicy | None = None
        if isinstance(self.action_space, spaces.Box):
            self._inner = self.params.continuous_exploration_policy_parameters.build(self.action_space, self.rng)
        if isinstance(self.action_space, SlateSpace) and self.params.max_hold > 1:
            raise ConfigError(
                "max_hold cannot hold a slate, whose documents change. Set policy.exploration.max_hold=1."
            )
        self._held, self._steps_left = np.zeros(0), np.zeros(0, np.int64)

    @property
    def takes_deviation(self) -> bool:
        return self._inner is not None and self._inner.takes_deviation

    def get_action(self, action_values: Any, mask: Any = None) -> Any:
        if self._inner is None:
            return super().get_action(action_values, mask)
        self._inner.change_phase(self.phase)
        self._inner.steps = self.steps  # which a learner may hold back
        actions, single = self._as_batch(self._inner.get_action(action_values), self.action_space.shape)
        if self.params.max_hold > 1 and self.phase is not RunPhase.TEST:
            holding = self._hold(uniform_actions(self.action_space, self.rng, len(actions)))
            actions[holding] = self._held[holding]
        else:
            explore = self.rng.random(len(actions)) < self.epsilon
            actions[explore] = uniform_actions(self.action_space, self.rng, int(explore.sum()))
        self._advance(len(actions))
        return (actions[0] if single else actions).astype(self.action_space.dtype)

    def weights(self, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        if self.params.max_hold == 1:
            return super().weights(values, mask)
        holding = self._hold((self.rng.random(mask.shape) * mask).argmax(1))
        held = (self._held[:, None] == np.arange(mask.shape[1])) & mask
        return np.where((holding & held.any(1))[:, None], held, best_actions(values))

    def get_control_param(self) -> float:
        return self.epsilon

    def reset(self, done_mask: np.ndarray | None = None) -> None:
        whole = done_mask is None or len(done_mask) != len(self._steps_left)
        self._steps_left[... if whole else np.asarray(done_mask, bool)] = 0
        if self._inner is not None:
            self._inner.reset(done_mask)

    def _hold(self, uniform: np.ndarray) -> np.ndarray:
        """Starts to hold `uniform` in a share epsilon of the free rows. Returns the rows that hold an action now."""
        rows = len(uniform)
        if len(self._steps_left) != rows:
            self._held, self._steps_left = uniform.copy(), np.zeros(rows, np.int64)
        chance = 1.0 if self.phase is RunPhase.HEATUP else self.epsilon
        starting = (self._steps_left == 0) & (self.rng.random(rows) < chance)
        if count := np.count_nonzero(starting):
            self._held[starting] = uniform[starting]
            self._steps_left[starting] = np.minimum(self.rng.zipf(2, count), self.params.max_hold)
        holding = self._steps_left > 0
        self._steps_left -= holding
        return holding
