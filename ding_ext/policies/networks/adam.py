"""Adam as one fused call. `torch.optim` does the same sums, but takes over a second to import."""

from typing import Any

import torch

from ding_ext.core.state import Stateful
from ding_ext.policies.networks.network import Network


class Adam(Stateful):
    """AdamW (Loshchilov and Hutter 2019) on a network's flat parameters, with an optional clip of the gradient norm."""

    def __init__(
        self,
        network: Network,
        learning_rate: float,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
        max_norm: float | None = None,
    ) -> None:
        self._params, self._grads, self._max_norm = network.params, network.grads, max_norm
        self._state = {
            "mean": torch.zeros_like(self._params),
            "square": torch.zeros_like(self._params),
            "steps": self._params.new_zeros(()),
        }
        self.learning_rate = learning_rate
        self._options: dict[str, Any] = dict(
            beta1=betas[0], beta2=betas[1], weight_decay=weight_decay, eps=1e-8, amsgrad=False, maximize=False
        )

    def step(self) -> None:
        if self._max_norm is not None and (norm := float(torch.linalg.vector_norm(self._grads))) > self._max_norm:
            self._grads.mul_(self._max_norm / norm)
        mean, square, steps = self._state.values()
        steps.add_(1)
        torch._fused_adamw_(
            [self._params], [self._grads], [mean], [square], [], [steps], lr=self.learning_rate, **self._options
        )

    def state_dict(self) -> dict[str, Any]:
        return {name: tensor.cpu().numpy() for name, tensor in self._state.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, tensor in self._state.items():
            tensor.copy_(torch.tensor(state[name]))
