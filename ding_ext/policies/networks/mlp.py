"""The network of all our learners: an optional encoder, hidden layers and a head."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from ding_ext.core.errors import ConfigError
from ding_ext.policies.networks.layers import Dueling, LayerNorm, Linear, NoisyLinear, WideLinear

Activation = Literal["relu", "tanh"]
MAX_PARAMETERS = 200_000_000
_WIDE = 256  # inputs, from which skipping the zero ones can pay


@dataclasses.dataclass(frozen=True)
class Architecture:
    inputs: int
    hidden: Sequence[int]
    outputs: int
    encoder: Callable[[np.random.Generator], Any] | None = None  # builds a module with `outputs`, which reads first
    action_inputs: int = 0  # a critic's, which join the encoder's features
    activation: Activation = "relu"
    layer_norm: bool = False
    gain: float = 1.0  # weights start uniform within gain / sqrt(fan-in)
    output_gain: float = 1.0  # a further factor for the last layer
    members: int | None = None  # an ensemble, whose output is [members, B, outputs]
    sigma: float | None = None  # noisy layers
    dueling: bool = False
    squash: bool = False  # a tanh on the output


class MLP(nn.Sequential):
    """A layer's position names its weights in checkpoints."""

    def __init__(self, architecture: Architecture, rng: np.random.Generator) -> None:
        super().__init__()
        self.architecture = shape = architecture
        width = shape.inputs
        if shape.encoder is not None:
            self.append(encoder := shape.encoder(rng))
            width = encoder.outputs
        widths = [width + shape.action_inputs, *shape.hidden, shape.outputs + shape.dueling]
        _check_size(sum((before + 1) * after for before, after in itertools.pairwise(widths)), shape)
        for before, after in zip(widths, shape.hidden, strict=False):
            self._add_linear(before, after, shape.gain, rng)
            if shape.layer_norm:
                self.append(LayerNorm(after))
            self.append(nn.ReLU(inplace=True) if shape.activation == "relu" else nn.Tanh())
        self._add_linear(widths[-2], widths[-1], shape.gain * shape.output_gain, rng)
        if shape.dueling:
            self.append(Dueling())
        if shape.squash:
            self.append(nn.Tanh())

    def forward(self, x: Tensor, action: Tensor | None = None, noise: np.random.Generator | None = None) -> Tensor:
        """[B, inputs] to [B, outputs]. Noisy layers draw from `noise`, and use their means without it."""
        layers = iter(self)
        if x.is_sparse and (action is not None or not isinstance(self[0], WideLinear)):
            x = x.to_dense()
        if self.architecture.encoder is not None:
            x = next(layers)(x)
        if action is not None:
            x = torch.cat([x, action], 1)
        slots = x.shape[:2] if x.dim() == 3 and self.architecture.members is None else None  # a row for each item
        x = x if slots is None else x.flatten(0, 1)
        for layer in layers:  # not by `__call__`, whose search for hooks takes as long as a small layer
            x = layer.forward(x, noise) if isinstance(layer, NoisyLinear) else layer.forward(x)
        return x if slots is None else x.reshape(*slots, x.shape[1])

    def _add_linear(self, inputs: int, outputs: int, gain: float, rng: np.random.Generator) -> None:
        members, sigma = self.architecture.members, self.architecture.sigma
        if sigma is not None:
            self.append(NoisyLinear(inputs, outputs, members, gain, rng, sigma))
        else:
            kind = WideLinear if len(self) == 0 and inputs >= _WIDE else Linear
            self.append(kind(inputs, outputs, members, gain, rng))


def _check_size(weights: int, shape: Architecture) -> None:
    size = weights * (shape.members or 1) * (1 if shape.sigma is None else 2)
    if size > MAX_PARAMETERS:
        raise ConfigError(
            f"The network would have {size:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
            "Lower policy.model.encoder_hidden_size_list, or the size of the observations or actions."
        )
