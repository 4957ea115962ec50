"""A multilayer perceptron whose parameters lie in one flat tensor."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ding_ext.core.errors import ConfigError
from ding_ext.core.state import Stateful
from ding_ext.policies.networks.layers import (
    Activation,
    Dueling,
    ImageEncoder,
    Layer,
    Linear,
    NoisyLinear,
    ReLU,
    Tanh,
    WideLinear,
)

MAX_PARAMETERS = 200_000_000


def select_device(cuda: bool) -> torch.device:
    if cuda and not torch.cuda.is_available():
        raise ConfigError("policy.cuda=True, but torch finds no CUDA device. Set policy.cuda=False.")
    return torch.device("cuda" if cuda else "cpu")


@dataclasses.dataclass(frozen=True)
class Architecture:
    inputs: int
    hidden: Sequence[int]
    outputs: int
    images: Sequence[tuple[int, int, int]] = ()  # at the head of each input row
    activation: Activation = "relu"
    gain: float = 1.0  # weights start uniform within gain / sqrt(fan-in)
    output_gain: float = 1.0  # a further factor for the last layer
    members: int | None = None  # an ensemble, whose output is [members, B, outputs]
    sigma: float | None = None  # noisy layers
    dueling: bool = False
    squash: bool = False  # a tanh on the output

    def layers(self) -> list[Layer]:
        layers: list[Layer] = []
        width = self.inputs
        if self.images:
            layers.append(encoder := ImageEncoder(self.images))
            width += encoder.features - encoder.pixels
        for size in self.hidden:
            layers += [
                self._linear(width, size, self.gain, first=not layers),
                ReLU() if self.activation == "relu" else Tanh(),
            ]
            width = size
        layers.append(self._linear(width, self.outputs + self.dueling, self.gain * self.output_gain, first=not layers))
        if self.dueling:
            layers.append(Dueling())
        if self.squash:
            layers.append(Tanh())
        return layers

    def _linear(self, inputs: int, outputs: int, gain: float, first: bool) -> Linear:
        if self.sigma is None:
            return (WideLinear if first and inputs >= 256 else Linear)(inputs, outputs, self.members, gain)
        return NoisyLinear(inputs, outputs, self.members, gain, self.sigma)


class Network(Stateful):
    """With flat parameters and gradients, an optimiser step and a target update are one operation each."""

    def __init__(self, architecture: Architecture, rng: np.random.Generator | None, device: torch.device) -> None:
        """Without `rng` the parameters start at zero."""
        self.architecture, self.device, self._layers = architecture, device, architecture.layers()
        self._on_cpu = device.type == "cpu"
        size = sum(math.prod(shape) for layer in self._layers for shape in layer.shapes.values())
        if size > MAX_PARAMETERS:
            raise ConfigError(
                f"The network would have {size:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
                "Lower policy.model.encoder_hidden_size_list, or the size of the observations or actions."
            )
        self.params, self.grads = (torch.zeros(size, dtype=torch.float32, device=device) for _ in range(2))
        self._named: dict[str, torch.Tensor] = {}
        self.hidden_weights: list[tuple[slice, tuple[int, ...]]] = []  # each one's span of `params`, and its shape
        start, hidden = 0, [layer for layer in self._layers if isinstance(layer, Linear)][:-1]
        for index, layer in enumerate(self._layers):
            layer.params, layer.grads = {}, {}
            for name, shape in layer.shapes.items():
                span = slice(start, start := start + math.prod(shape))
                layer.params[name], layer.grads[name] = self.params[span].view(shape), self.grads[span].view(shape)
                self._named[f"{index}.{name}"] = layer.params[name]
                if name == "weight" and layer in hidden:
                    self.hidden_weights.append((span, shape))
                if rng is not None:
                    layer.params[name].copy_(torch.from_numpy(layer.initial(name, rng)))

    def __call__(self, inputs: np.ndarray, noise: np.random.Generator | None = None) -> np.ndarray:
        """[B, inputs] to [B, outputs]. Noisy layers draw from `noise`, and use their means without it."""
        x = self._tensor(inputs)
        for layer in self._layers:
            x = layer.forward(x, noise)
        return (x if self._on_cpu else x.cpu()).numpy()

    def backward(self, output_gradient: np.ndarray) -> None:
        """Overwrites `grads`, for the latest call."""
        grad = self._tensor(output_gradient)
        for layer in self._layers[:0:-1]:
            layer.backward(grad)
            grad = layer.input_gradient(grad)
        self._layers[0].backward(grad)

    def input_gradient(self, output_gradient: np.ndarray) -> np.ndarray:
        """The gradient of the latest call's inputs, images left out. `grads` stays as it is."""
        grad = self._tensor(output_gradient)
        for layer in reversed(self._layers):
            grad = layer.input_gradient(grad)
        return grad.cpu().numpy()

    def clone(self) -> "Network":
        clone = Network(self.architecture, None, self.device)
        clone.params.copy_(self.params)
        return clone

    def move_towards(self, other: "Network", share: float) -> None:
        self.params.lerp_(other.params, share)

    def state_dict(self) -> dict[str, np.ndarray]:
        return {name: param.cpu().numpy() for name, param in self._named.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, param in self._named.items():
            param.copy_(torch.tensor(state[name]))

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(np.ascontiguousarray(array, np.float32))
        return tensor if self._on_cpu else tensor.to(self.device)
