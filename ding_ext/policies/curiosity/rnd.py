"""Random network distillation (Burda et al. 2018)."""

from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from ding_ext.core.settings import Count, Positive
from ding_ext.policies.curiosity.base import Curiosity, CuriosityParameters
from ding_ext.policies.networks import MLP, Adam, Architecture, Network


class RNDParameters(CuriosityParameters):
    path: str = "ding_ext.policies.curiosity:RND"
    width: Annotated[int, Field(ge=1, le=4096)] = 64  # of the two networks
    batch_size: Annotated[Count, Field(le=65_536)] = 128  # env steps for each update of the predictor
    learning_rate: Positive = 1e-3  # of the predictor


class RND(Curiosity):
    """A predictor learns what a fixed random network gives. It is wrong where observations are rare in the run."""

    parameters_class = RNDParameters
    saved = ("_target", "_predictor", "_optimizer", "_unlearned")
    params: RNDParameters

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        width = self.params.width
        # LayerNorm makes the target vary as much over sparse rows as over dense ones.
        self._target = Network(MLP(Architecture(self.size, [width], width, layer_norm=True), self.rng))
        self._predictor = Network(MLP(Architecture(self.size, [width, width], width, layer_norm=True), self.rng))
        self._optimizer = Adam(self._predictor, self.params.learning_rate)
        self._unlearned: list[np.ndarray] = []

    def novelty(self, obs: np.ndarray, next_obs: np.ndarray, done: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            error = self._error(next_obs).numpy()
        self._unlearned.append(next_obs)
        if len(self._unlearned) * self.num_envs >= self.params.batch_size:
            self._optimizer.minimize(self._error(np.concatenate(self._unlearned)))
            self._unlearned = []
        return error

    def _error(self, rows: np.ndarray) -> Tensor:
        x = torch.from_numpy(rows)
        with torch.no_grad():
            target = self._target(x)
        return (self._predictor(x) - target).square().mean(1)
