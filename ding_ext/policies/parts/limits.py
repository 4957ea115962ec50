"""Keeping limits by Lagrange multipliers under proportional and integral control (Stooke et al. 2020)."""

from collections.abc import Mapping

import numpy as np

from ding_ext.core.protocols import Transitions
from ding_ext.core.state import Stateful

_AIM = 0.04  # of a bound, by which a policy aims to stay below it: about the noise of the final evaluation
_INTEGRAL, _PROPORTIONAL = 0.3, 1.5  # the gains, on the logarithm of a multiplier
_RANGE = -7.0, 5.0  # of that logarithm
_EPISODES = 16  # that have ended, before a multiplier moves


class Multipliers(Stateful):
    """Each is a limit's price, in deviations of the reward's advantage for one of its own."""

    saved = ("_open", "_ended", "_count", "_integral", "_error")

    def __init__(self, limits: Mapping[str, float], num_envs: int) -> None:
        self._keys, self._bounds = list(limits), np.array(list(limits.values()), float)
        self._open = np.zeros((num_envs, len(limits)))  # the sums of the episodes in progress
        self._ended, self._count = np.zeros(len(limits)), 0
        self._integral, self._error = np.full(len(limits), -1.0), np.zeros(len(limits))

    @property
    def values(self) -> np.ndarray:
        return np.exp(self._integral + _PROPORTIONAL * self._error)

    def observe(self, step: Transitions) -> np.ndarray:
        """Returns what the step used, [N, limits]."""
        used = np.stack([step.tracked.get(key, 0.0) * step.live for key in self._keys], 1, dtype=np.float32)
        self._open = self._open + used
        ended = step.done & step.live
        self._ended, self._count = self._ended + self._open[ended].sum(0), self._count + int(ended.sum())
        self._open[step.done] = 0
        return used

    def update(self, annealing: float) -> None:
        if self._count < min(_EPISODES, len(self._open)):
            return
        use, aim = self._ended / self._count, self._bounds - _AIM * abs(self._bounds)
        # Relative, and so within [-2, 2] in any units.
        self._error = 2 * (use - aim) / np.maximum(abs(use) + abs(aim), 1e-12)
        self._integral = np.clip(self._integral + _INTEGRAL * max(annealing, 0.6) * self._error, *_RANGE)
        self._ended, self._count = np.zeros_like(self._ended), 0

    def end_episodes(self) -> None:
        self._open = np.zeros_like(self._open)

    def metrics(self) -> dict[str, float]:
        return {f"multiplier_{key}": float(value) for key, value in zip(self._keys, self.values, strict=True)}
