"""Strategies that choose among discrete actions, or fill a slate slot by slot."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ding_ext.core.errors import NoLegalActionError
from ding_ext.core.settings import Positive
from ding_ext.core.spaces import SlateSpace
from ding_ext.exploration.base import ExplorationParameters, ExplorationPolicy, Needs, RunPhase
from ding_ext.exploration.schedules import LinearSchedule, Schedule


class DiscreteExploration(ExplorationPolicy):
    """A subclass weighs the actions. Masks, batches, slates, phases and sampling are done here."""

    @abstractmethod
    def weights(self, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """How likely each action is in TRAIN, up to a factor per row. All arrays are [B, actions].

        An illegal action has the value -inf, and its weight is ignored.
        """

    def test_weights(self, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """The same for TEST: all on the first of the best actions."""
        return np.arange(values.shape[1]) == values.argmax(1)[:, None]

    def get_action(self, action_values: Any, mask: Any = None) -> Any:
        """On a slate, `probabilities[..., slot, document]` is conditional on the earlier slots."""
        values, single = self._read(action_values)
        legal = np.ones(values.shape, bool)
        if mask is not None:
            legal &= np.asarray(mask, bool)
        if isinstance(self.action_space, SlateSpace):
            slots = []
            for _ in range(self.action_space.slate_size):
                slots.append(self._choose(values, legal))
                legal[np.arange(len(legal)), slots[-1][0]] = False
            actions, probabilities = (np.stack(part, axis=1) for part in zip(*slots, strict=True))
        else:
            actions, probabilities = self._choose(values, legal)
            actions += self.action_space.start
        self._advance(len(values))
        return (actions[0], probabilities[0]) if single else (actions, probabilities)

    def _read(self, action_values: Any) -> tuple[np.ndarray, bool]:
        space = self.action_space
        return self._as_batch(action_values, (space.num_candidates if isinstance(space, SlateSpace) else space.n,))

    def _choose(self, values: np.ndarray, legal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if masked := not legal.all():
            if not legal.any(1).all():
                raise NoLegalActionError
            values = np.where(legal, values, -np.inf)
        if self.phase is RunPhase.HEATUP:
            weights = legal
        else:
            weights = (self.weights if self.phase is RunPhase.TRAIN else self.test_weights)(values, legal)
        weights = np.where(legal, weights, 0.0) if masked else np.asarray(weights, np.float64)
        cumulative = weights.cumsum(1)
        total = cumulative[:, -1:]
        if not (weights.min() >= 0 and total.min() > 0 and total.max() < np.inf):
            raise ValueError(f"{type(self).__name__} needs finite weights >= 0, and some on a legal action.")
        # The strict comparison never lands on an action of weight zero.
        return (cumulative > self.rng.random(total.shape) * total).argmax(1), weights / total


def best_actions(values: np.ndarray) -> np.ndarray:
    """[B, actions] bool: each row's exact maxima."""
    return values == values[np.arange(len(values)), values.argmax(1), None]


class CategoricalParameters(ExplorationParameters):
    path: str = "ding_ext.exploration:Categorical"


class Categorical(DiscreteExploration):
    """Samples the given probabilities."""

    parameters_class = CategoricalParameters
    needs = Needs.PROBABILITIES

    def weights(self, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return values


class BoltzmannParameters(ExplorationParameters):
    path: str = "ding_ext.exploration:Boltzmann"
    temperature_schedule: Schedule = LinearSchedule(
        initial_value=1.0, final_value=0.1, decay_steps=10_000
    )  # 0 is greedy


class Boltzmann(DiscreteExploration):
    """Samples softmax(values / temperature). A temperature of 0 is greedy."""

    parameters_class = BoltzmannParameters
    params: BoltzmannParameters

    def weights(self, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        temperature = self.get_control_param()
        if temperature == 0:
            return best_actions(values)
        with np.errstate(over="ignore"):  # an overflow gives -inf, whose weight is rightly 0
            return np.exp((values - values.max(1, keepdims=True)) / temperature)

    def get_control_param(self) -> float:
        return 0.0 if self.phase is RunPhase.TEST else self.params.temperature_schedule.value(self.steps)


class ParameterNoiseParameters(ExplorationParameters):
    path: str = "ding_ext.exploration:ParameterNoise"
    sigma: Positive = 0.5  # the first noise scale of a layer, times the root of its inputs


class ParameterNoise(DiscreteExploration):
    """Greedy on the values of noisy layers (Fortunato et al. 2018). Probabilities are given the drawn noise."""

    parameters_class = ParameterNoiseParameters
    needs = Needs.NOISY_VALUES

    def weights(self, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return best_actions(values)
