"""Strategies that read an ensemble of value heads."""

from abc import abstractmethod
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ding_ext.core.settings import NonNegative
from ding_ext.exploration.base import Needs, RunPhase
from ding_ext.exploration.greedy import EpsilonMixture, EpsilonParameters
from ding_ext.exploration.schedules import LinearSchedule, ProbabilitySchedule


class EnsembleParameters(EpsilonParameters):
    epsilon_schedule: ProbabilitySchedule = LinearSchedule(initial_value=0.1, final_value=0.01, decay_steps=50_000)
    architecture_num_q_heads: Annotated[int, Field(ge=1, le=256)] = 10  # members of the ensemble
    bootstrapped_data_sharing_probability: Annotated[float, Field(gt=0, le=1)] = 1.0  # that a head learns from a step
    prior_scale: NonNegative = 1.0  # of each head's fixed random prior (Osband et al. 2018); 0 builds none


class EnsembleExploration(EpsilonMixture):
    """Epsilon-greedy on one score per action, which a subclass forms from the heads."""

    needs = Needs.HEADS
    params: EnsembleParameters

    @abstractmethod
    def scores(self, heads: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """heads: [B, heads, actions]; mask: [B, actions]. Returns [B, actions]."""

    def get_action(self, action_values: Any, mask: Any = None) -> Any:
        heads, single = self._as_batch(action_values, (self.params.architecture_num_q_heads, self.action_space.n))
        legal = np.broadcast_to(np.asarray(True if mask is None else mask, bool), (len(heads), heads.shape[2]))
        scores = self.scores(heads, legal)
        return super().get_action(scores[0] if single else scores, mask)


def _rescaled(heads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row over a power of two, so that no sum or square overflows or vanishes; and those exponents."""
    exponent = np.frexp(abs(heads).max((1, 2), keepdims=True))[1]
    return np.ldexp(heads, -exponent), exponent[:, 0]


class BootstrappedParameters(EnsembleParameters):
    path: str = "ding_ext.exploration:Bootstrapped"


class Bootstrapped(EnsembleExploration):
    """Each env follows one random head for a whole episode (Osband et al. 2016). In TEST the heads vote."""

    parameters_class = BootstrappedParameters
    saved = ("_heads",)

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self._heads = self._draw(1)

    def scores(self, heads: np.ndarray, mask: np.ndarray) -> np.ndarray:
        if self.phase is RunPhase.TEST:
            choices = np.where(mask[:, None], heads, -np.inf).argmax(2)
            votes = (choices[:, :, None] == np.arange(heads.shape[2])).sum(1)
            return votes + _rescaled(heads)[0].mean(1) / 4  # the mean value settles a tied vote, and only that
        if len(self._heads) != len(heads):
            self._heads = self._draw(len(heads))
        return heads[np.arange(len(heads)), self._heads]

    def get_control_param(self) -> np.ndarray:
        """Each env's active head."""
        return self._heads.copy()

    def reset(self, done_mask: np.ndarray | None = None) -> None:
        fresh = self._draw(len(self._heads))
        whole = done_mask is None or len(done_mask) != len(fresh)
        self._heads = fresh if whole else np.where(np.asarray(done_mask, bool), fresh, self._heads)

    def _draw(self, rows: int) -> np.ndarray:
        return self.rng.integers(self.params.architecture_num_q_heads, size=rows)


class UCBParameters(EnsembleParameters):
    path: str = "ding_ext.exploration:UCB"
    lamb: NonNegative = 0.1  # standard deviations of optimism


class UCB(EnsembleExploration):
    """The heads' mean plus `lamb` standard deviations (Chen et al. 2017). In TEST, the mean."""

    parameters_class = UCBParameters
    params: UCBParameters
    saved = ("_spread",)
    _spread = 0.0

    def scores(self, heads: np.ndarray, mask: np.ndarray) -> np.ndarray:
        heads, exponent = _rescaled(heads)
        if self.phase is not RunPhase.TRAIN:
            return heads.mean(1)
        std = heads.std(1)
        self._spread = float(np.ldexp(std / std.size, exponent).sum())
        return heads.mean(1) + self.params.lamb * std

    def get_control_param(self) -> float:
        """The heads' mean standard deviation at the last step."""
        return self._spread if self.phase is RunPhase.TRAIN else 0.0
