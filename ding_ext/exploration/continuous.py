"""Strategies that add noise to a continuous action."""

import math
from abc import abstractmethod
from typing import Annotated, Any, ClassVar

import numpy as np
from gym import spaces
from pydantic import Field

from ding_ext.core.errors import ConfigError
from ding_ext.core.settings import NonNegative, Positive
from ding_ext.exploration.base import ExplorationParameters, ExplorationPolicy, Needs, RunPhase
from ding_ext.exploration.schedules import ConstantSchedule, Schedule


def uniform_actions(space: spaces.Box, rng: np.random.Generator, rows: int) -> np.ndarray:
    """Uniform where the space is bounded, and standard normal (clipped to any one bound) where it is not."""
    bounded, shape = space.bounded_below & space.bounded_above, (rows, *space.shape)
    uniform = rng.uniform(np.where(bounded, space.low, 0), np.where(bounded, space.high, 0), shape)
    return inside(space, np.where(bounded, uniform, rng.standard_normal(shape)))


def inside(space: spaces.Box, actions: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(actions, space.low), space.high).astype(space.dtype)


class ContinuousExploration(ExplorationPolicy):
    """A subclass perturbs the mean. Batches, HEATUP and clipping to the space are done here."""

    needs = Needs.MEAN

    @abstractmethod
    def perturb(self, mean: np.ndarray, std: np.ndarray | None) -> np.ndarray:
        """The actions of TRAIN or TEST. `std` is the network's own, if it gave the tuple (mean, std)."""

    def get_action(self, action_values: Any, mask: Any = None) -> np.ndarray:
        space, std = self.action_space, None
        if isinstance(action_values, tuple) and len(action_values) == 2 and np.ndim(action_values[0]) > 0:
            action_values, std = action_values[0], self._as_batch(action_values[1], space.shape)[0]
        mean, single = self._as_batch(action_values, space.shape)
        if self.phase is RunPhase.HEATUP:
            actions = uniform_actions(space, self.rng, len(mean))
        else:
            actions = inside(space, self.perturb(mean, std))
        self._advance(len(mean))
        return actions[0] if single else actions


class AdditiveNoiseParameters(ExplorationParameters):
    path: str = "ding_ext.exploration:AdditiveNoise"
    noise_schedule: Schedule = ConstantSchedule(initial_value=0.1)  # the standard deviation
    evaluation_noise: NonNegative = 0.0  # the same, in TEST
    noise_as_percentage_from_action_space: bool = True  # the two above are shares of high - low
    noise_timescales: Annotated[tuple[Positive, ...], Field(max_length=16)] = ()  # steps over which parts of it persist


class AdditiveNoise(ContinuousExploration):
    """Gaussian noise around the mean, clipped to the space.

    With `noise_timescales` it is a sum of autoregressive parts of equal variance. Timescales that are evenly spaced
    in their logarithm give pink noise (Eberhard et al. 2023).
    """

    parameters_class: ClassVar[type[ExplorationParameters]] = AdditiveNoiseParameters
    saved: ClassVar[tuple[str, ...]] = ("_noise_parts",)
    params: AdditiveNoiseParameters
    _noise_parts = np.zeros((0, 0))  # [timescales, B, *shape]

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        space = self.action_space
        self._unit = np.ones(space.shape)
        if self.params.noise_as_percentage_from_action_space:
            if not space.is_bounded():
                raise ConfigError(f"{space} is unbounded, so set noise_as_percentage_from_action_space=False.")
            self._unit = space.high.astype(np.float64) - space.low

    def perturb(self, mean: np.ndarray, std: np.ndarray | None) -> np.ndarray:
        if std is None or self.phase is RunPhase.TEST:
            std = self.get_control_param()
        return self._sample(mean, std)

    def get_control_param(self) -> np.ndarray:
        """The standard deviation of each dimension, in the action's units."""
        testing = self.phase is RunPhase.TEST
        return self._unit * (self.params.evaluation_noise if testing else self.params.noise_schedule.value(self.steps))

    def _sample(self, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        return mean + std * self._standard_noise(mean.shape)

    def _standard_noise(self, shape: tuple[int, ...]) -> np.ndarray:
        timescales = self.params.noise_timescales
        if not timescales:
            return self.rng.standard_normal(shape)
        parts = self.rng.standard_normal((len(timescales), *shape))
        if self._noise_parts.shape == parts.shape:
            kept = np.exp(-1 / np.reshape(timescales, (-1, *(1 for _ in shape))))
            parts = kept * self._noise_parts + np.sqrt(1 - kept**2) * parts
        self._noise_parts = parts
        return parts.sum(0) / math.sqrt(len(parts))


class ContinuousEntropyParameters(AdditiveNoiseParameters):
    path: str = "ding_ext.exploration:ContinuousEntropy"
    noise_as_percentage_from_action_space: bool = False  # the schedule is in the action's units


class ContinuousEntropy(AdditiveNoise):
    """Samples the learner's own Gaussian, whose entropy the learner rewards. Given only a mean, uses the schedule."""

    parameters_class = ContinuousEntropyParameters
    needs = Needs.MEAN_AND_STD | Needs.MEAN
    saved = ("_learned",)
    _learned: np.ndarray | None = None

    def perturb(self, mean: np.ndarray, std: np.ndarray | None) -> np.ndarray:
        self._learned = std
        return super().perturb(mean, std)

    def get_control_param(self) -> np.ndarray:
        if self._learned is None or self.phase is RunPhase.TEST:
            return super().get_control_param()
        return np.asarray(self._learned.reshape(-1, *self.action_space.shape).mean(0))


class TruncatedNormalParameters(AdditiveNoiseParameters):
    path: str = "ding_ext.exploration:TruncatedNormal"
    clip_low: float | None = None  # None: the space's bound
    clip_high: float | None = None  # None: the space's bound


class TruncatedNormal(AdditiveNoise):
    """Gaussian noise conditioned on staying within bounds, so that no mass piles up on them."""

    parameters_class = TruncatedNormalParameters
    params: TruncatedNormalParameters

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        low, high = self.params.clip_low, self.params.clip_high
        self._low = np.maximum(self.action_space.low, -np.inf if low is None else low)
        self._high = np.minimum(self.action_space.high, np.inf if high is None else high)
        if (self._low > self._high).any():
            raise ConfigError(f"clip_low={low} and clip_high={high} leave nothing of {self.action_space}.")

    def _sample(self, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr, ndtri

        # With the mean between the bounds, the inverse CDF is never asked for a far tail.
        mean, divisor = mean.clip(self._low, self._high), np.maximum(std, 1e-30)
        low, high = ndtr((self._low - mean) / divisor), ndtr((self._high - mean) / divisor)
        share = ndtr(self._standard_noise(mean.shape)) if self.params.noise_timescales else self.rng.random(mean.shape)
        quantile = low + (high - low) * share
        return (mean + std * ndtri(quantile.clip(1e-15, 1 - 1e-15))).clip(self._low, self._high)


class OUProcessParameters(ExplorationParameters):
    path: str = "ding_ext.exploration:OUProcess"
    mu: float = 0.0  # the mean of the noise
    theta: Positive = 0.15  # the rate at which it returns there
    sigma: NonNegative = 0.2  # the scale of its random walk
    dt: Positive = 0.01  # the time that a step takes


class OUProcess(ContinuousExploration):
    """Noise that follows dx = theta (mu - x) dt + sigma dW, in the action's units, from mu in each episode."""

    parameters_class = OUProcessParameters
    params: OUProcessParameters
    saved = ("_noise",)

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self._noise = np.full((1, *self.action_space.shape), self.params.mu)

    def perturb(self, mean: np.ndarray, std: np.ndarray | None) -> np.ndarray:
        if self.phase is RunPhase.TEST:
            return mean
        p = self.params
        if len(self._noise) != len(mean):
            self._noise = np.full(mean.shape, p.mu)
        # The exact transition, which unlike Euler's is stable for any dt.
        decay = math.exp(-p.theta * p.dt)
        spread = p.sigma * math.sqrt(-math.expm1(-2 * p.theta * p.dt) / (2 * p.theta))
        self._noise = p.mu + decay * (self._noise - p.mu) + spread * self.rng.standard_normal(mean.shape)
        return mean + self._noise

    def get_control_param(self) -> np.ndarray:
        """Each env's present noise."""
        return self._noise * (self.phase is RunPhase.TRAIN)

    def reset(self, done_mask: np.ndarray | None = None) -> None:
        whole = done_mask is None or len(done_mask) != len(self._noise)
        self._noise[... if whole else np.asarray(done_mask, bool)] = self.params.mu
