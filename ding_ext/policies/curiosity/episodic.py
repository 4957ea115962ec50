"""A bonus for the first visit to an observation within an episode (Zhang et al. 2021; Henaff et al. 2023)."""

from typing import Any

import numpy as np

from ding_ext.core.encoding import Numbers
from ding_ext.core.settings import Positive
from ding_ext.policies.curiosity.base import Curiosity, CuriosityParameters

_MOST_SEEN = 10_000  # in one episode, after which it starts afresh
_COUNTERS = 262_139  # a prime. Observations share them by their hashes


class EpisodicNoveltyParameters(CuriosityParameters):
    path: str = "ding_ext.policies.curiosity:EpisodicNovelty"
    resolution: Positive = 0.5  # standard deviations within which real numbers count as the same


class EpisodicNovelty(Curiosity):
    """A first visit counts for less the more episodes have made it. Otherwise a policy can settle on a long tour of
    what it knows, such as dropping a key in every corner, and never end an episode.
    """

    parameters_class = EpisodicNoveltyParameters
    saved = ("_seen", "_visits")
    params: EpisodicNoveltyParameters

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._cells = np.where(self.real, 1 / self.params.resolution, 1).astype(np.float32)
        self._cells[: self.encoder.pixels] = 8  # shades of a pixel
        self._origin = np.zeros(self.size, np.float32)
        for part in self.encoder.segments:
            if isinstance(part, Numbers) and part.space.dtype.kind != "f":  # each whole number is a cell of its own
                self._origin[part.columns], self._cells[part.columns] = part.shift, 1 / part.scale
        # Whole numbers, so that the sums in `_hashes` are exact in whatever order they are taken.
        self._factors = self.rng.integers(2**32, size=self.size).astype(np.float64)
        self._visits = np.zeros(_COUNTERS, np.int32)
        self.end_episodes()

    def novelty(self, obs: np.ndarray, next_obs: np.ndarray, done: np.ndarray) -> np.ndarray:
        first_visit = np.zeros(len(done))
        for env, after in enumerate(self._hashes(next_obs)):
            seen = self._seen[env] or dict.fromkeys(self._hashes(obs[env, None]))
            if after not in seen:
                seen[after], counter = None, int(after) % _COUNTERS
                self._visits[counter] += 1
                first_visit[env] = self._visits[counter] ** -0.5
            self._seen[env] = {} if done[env] or len(seen) > _MOST_SEEN else seen
        return first_visit

    def end_episodes(self) -> None:
        self._seen: list[dict[float, None]] = [{} for _ in range(self.num_envs)]  # as a checkpoint holds no sets

    def _hashes(self, rows: np.ndarray) -> list[float]:
        return (np.rint((rows - self._origin) * self._cells) @ self._factors).tolist()
