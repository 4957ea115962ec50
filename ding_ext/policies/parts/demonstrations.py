"""Logged steps as a share of every batch from replay (Ball et al. 2023), with a pull towards their actions."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ding_ext.core.trees import take

_SHARE = 0.25
_IMITATION, _FADING = 2.0, 20_000  # the pull halves by so many env steps, so that the policy can outgrow its teacher
Rows = Mapping[str, Any]


class Demonstrations:
    def __init__(
        self, steps: Rows, encode: Callable[[Rows], Rows], env_steps: Callable[[], int], rng: np.random.Generator
    ) -> None:
        """They are encoded as they are drawn, since the scale of rewards moves."""
        self._steps, self._encode, self._env_steps, self._rng = dict(steps), encode, env_steps, rng

    def mix_into(self, batch: Rows) -> Rows:
        size = len(batch["reward"])
        count = max(int(_SHARE * size), 1)
        shown = dict(self._encode(take(self._steps, self._rng.integers(len(self._steps["reward"]), size=count))))
        shown["imitation"] = np.full(count, _IMITATION / (1 + (self._env_steps() / _FADING) ** 2), np.float32)
        own = {"imitation": np.zeros(size, np.float32), **batch}
        return {name: np.concatenate([shown[name], rows[count:]], dtype=rows.dtype) for name, rows in own.items()}
