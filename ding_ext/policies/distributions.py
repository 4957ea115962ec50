"""PPO's two distributions over actions, with the gradients of their log-likelihoods and entropies."""

import math
from typing import NamedTuple

import numpy as np
from gym import spaces

from ding_ext.exploration import ExplorationPolicy
from ding_ext.policies.losses import pick, softmax

Array = np.ndarray
_LOG_ROOT_2PI = math.log(2 * math.pi) / 2


class Scores(NamedTuple):
    log_prob: Array  # [B]
    log_prob_gradient: Array  # [B, outputs], with respect to the network's output
    entropy: Array  # [B]
    entropy_gradient: Array  # [B, outputs]


class Softmax:
    """The network gives logits."""

    def __init__(self, space: spaces.Discrete) -> None:
        self.outputs, self._start = int(space.n), space.start

    def act(self, output: Array, mask: Array | None, strategy: ExplorationPolicy) -> tuple[Array, Array]:
        """Actions, and their log-likelihoods under the strategy."""
        actions, probabilities = strategy.get_action(softmax(output, mask), mask)
        return actions, np.log(pick(probabilities, actions - self._start))

    def supports(self, actions: Array, mask: Array | None) -> Array:
        return (self._one_hot(actions) & (True if mask is None else mask)).any(1)

    def score(self, output: Array, actions: Array, mask: Array | None) -> Scores:
        logits = output if mask is None else np.where(mask, output, -1e30)
        logits = logits - logits.max(1, keepdims=True)
        log_p = logits - np.log(np.exp(logits).sum(1, keepdims=True))
        p, taken = np.exp(log_p), self._one_hot(actions)
        entropy = -(p * log_p).sum(1)
        return Scores((log_p * taken).sum(1), taken - p, entropy, -p * (log_p + entropy[:, None]))

    def _one_hot(self, actions: Array) -> Array:
        return actions.reshape(-1, 1) - self._start == np.arange(self.outputs)


class ClippedGaussian:
    """The network gives a mean and a log standard deviation, in half-widths of the space where that is bounded.

    An action on a bound has the likelihood of the whole tail beyond it (Fujita and Maeda 2018), which is the true
    likelihood of the clipped action that the env received. The entropy is that before clipping.
    """

    def __init__(self, space: spaces.Box) -> None:
        self.outputs, self._shape = 2 * math.prod(space.shape), space.shape
        self._low, self._high = space.low.ravel(), space.high.ravel()
        bounded = np.isfinite(self._low) & np.isfinite(self._high) & (self._low < self._high)
        low, high = np.where(bounded, self._low, -1.0), np.where(bounded, self._high, 1.0)
        self._centre, self._radius = high / 2 + low / 2, high / 2 - low / 2

    def act(self, output: Array, mask: Array | None, strategy: ExplorationPolicy) -> tuple[Array, Array]:
        actions = strategy.get_action(tuple(part.reshape(-1, *self._shape) for part in self._mean_and_std(output)))
        return actions, self.score(output, actions, mask).log_prob

    def supports(self, actions: Array, mask: Array | None) -> Array:
        actions = actions.reshape(len(actions), -1)
        return ((actions >= self._low) & (actions <= self._high)).all(1)

    def score(self, output: Array, actions: Array, mask: Array | None) -> Scores:
        from scipy.special import log_ndtr

        mean, std = self._mean_and_std(output)
        actions = actions.reshape(mean.shape)
        z = (actions - mean) / std
        side = (actions <= self._low) * 1.0 - (actions >= self._high)  # 1 on the low bound, -1 on the high one
        free, log_density, log_tail = (actions > self._low) & (actions < self._high), -(z**2) / 2, log_ndtr(side * z)
        log_prob = np.where(free, log_density - _LOG_ROOT_2PI - np.log(std), log_tail * abs(side))
        by_z = np.where(free, -z, side * np.exp(log_density - _LOG_ROOT_2PI - log_tail))
        return Scores(
            log_prob.sum(1),
            np.concatenate([-by_z * self._radius / std, -by_z * z - free], 1),
            (np.log(std) + _LOG_ROOT_2PI + 0.5).sum(1),
            np.concatenate([np.zeros_like(z), np.ones_like(z)], 1),
        )

    def _mean_and_std(self, output: Array) -> tuple[Array, Array]:
        mean, log_std = np.split(output.astype(np.float64), 2, axis=1)
        return self._centre + self._radius * mean, self._radius * np.exp(log_std)
