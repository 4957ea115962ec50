"""Any module, with its parameters laid out in one flat tensor."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ding_ext.core.errors import ConfigError
from ding_ext.core.state import Stateful
from ding_ext.policies.networks.encoders import UserEncoder
from ding_ext.policies.networks.mlp import MLP


def select_device(cuda: bool) -> torch.device:
    if cuda and not torch.cuda.is_available():
        raise ConfigError("policy.cuda=True, but torch finds no CUDA device. Set policy.cuda=False.")
    return torch.device("cuda" if cuda else "cpu")


class Network(Stateful):
    """Flat storage makes an optimiser step and a target update a few operations, however many layers there are.

    The module is in eval mode, except while its learner updates.
    """

    def __init__(self, module: nn.Module, device: torch.device | str = "cpu") -> None:
        self.module = module.to(device).eval()
        self.parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self.flat = torch.cat([parameter.detach().reshape(-1) for parameter in self.parameters])
        for parameter, view in zip(self.parameters, self.split(self.flat), strict=True):
            parameter.data = view
        # Switching a module's mode walks all of it, which would take a tenth of a small update.
        self._has_modes = not isinstance(module, MLP) or isinstance(module[0], UserEncoder)
        self._has_buffers = self._has_modes and next(module.buffers(), None) is not None  # ours are constant

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        return self.module(*inputs, **options)

    def set_training(self, training: bool) -> None:
        if self._has_modes:
            self.module.train(training)

    def split(self, flat: Tensor) -> list[Tensor]:
        """Views of a tensor that is laid out as `self.flat` is, one for each parameter."""
        pieces = flat.split([parameter.numel() for parameter in self.parameters])
        return [piece.view(parameter.shape) for piece, parameter in zip(pieces, self.parameters, strict=True)]

    def clone(self) -> "Network":
        return Network(copy.deepcopy(self.module), self.flat.device)

    def move_towards(self, other: "Network", share: float) -> None:
        """Parameters go that share of the way. Buffers, such as BatchNorm's, are averages already, and are copied."""
        self.flat.lerp_(other.flat, share)
        if self._has_buffers:
            for ours, theirs in zip(self.module.buffers(), other.module.buffers(), strict=True):
                ours.copy_(theirs)

    def state_dict(self) -> dict[str, np.ndarray]:
        return {name: tensor.cpu().numpy() for name, tensor in self.module.state_dict().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.module.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
