"""CMA-ES (Hansen 2016) from the `cmaes` package, as a part that can be saved."""

from typing import Any

import numpy as np

from ding_ext.core.randomness import draw_seed
from ding_ext.core.state import Stateful

_MOST_CORRELATED = 32  # numbers. Of more, a run is too short to learn a covariance, so each gets only its own spread


class Evolution(Stateful):
    """It starts as a standard normal distribution, so its user shifts and scales the `members`."""

    saved = ("members", "_rng")

    def __init__(self, size: int, population: int, rng: np.random.Generator) -> None:
        import cmaes

        kind = cmaes.CMA if size <= _MOST_CORRELATED else cmaes.SepCMA
        self._size, self._rng = size, rng
        self._strategy = kind(np.zeros(max(size, 2)), 1.0, population_size=population)  # it needs two numbers
        self.redraw()

    @property
    def mean(self) -> np.ndarray:
        return self._strategy.mean[: self._size].copy()

    @property
    def offsets(self) -> np.ndarray:
        """[population, size]: the members less the mean."""
        return self.members[:, : self._size] - self.mean

    def redraw(self) -> None:
        self._strategy.reseed_rng(draw_seed(self._rng))
        self.members = np.array([self._strategy.ask() for _ in range(self._strategy.population_size)])

    def tell(self, scores: np.ndarray) -> np.ndarray:
        """Higher is better. Returns the step that the mean took, and draws the next generation."""
        before = self.mean
        self._strategy.tell(list(zip(self.members, -scores, strict=True)))
        self.redraw()
        return self.mean - before

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"strategy": self._strategy.__getstate__()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._strategy.__setstate__(dict(state["strategy"]))
