"""What DI-engine's DQN model lacks for our strategies: several heads, and noisy layers."""

from collections.abc import Callable

import torch
from ding.torch_utils.network.nn_module import NoiseLinearLayer
from torch import Tensor, nn


class Heads(nn.Module):
    """Independent Q networks with fixed priors. To DQN's own code it is one network: the `active` one."""

    def __init__(self, make: Callable[[], nn.Module], count: int, prior_scale: float) -> None:
        super().__init__()
        self.members = nn.ModuleList(make() for _ in range(count))
        self.priors = nn.ModuleList(make().requires_grad_(False) for _ in range(count if prior_scale else 0))
        self.prior_scale, self.active = prior_scale, 0

    def forward(self, obs: Tensor) -> dict[str, Tensor]:
        return {"logit": self.head(self.active, obs)}

    def head(self, index: int, obs: Tensor) -> Tensor:
        values = self.members[index](obs)["logit"]
        return values + self.prior_scale * self.priors[index](obs)["logit"] if self.prior_scale else values

    def all_heads(self, obs: Tensor) -> Tensor:
        return torch.stack([self.head(index, obs) for index in range(len(self.members))], 1)


class FreshNoiseLinear(NoiseLinearLayer):
    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            self.reset_noise()
        return super().forward(x)


def with_noisy_layers(model: nn.Module, sigma: float) -> nn.Module:
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, FreshNoiseLinear(child.in_features, child.out_features, sigma))
    return model
